package scorestream.bench;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.eclipse.jetty.http.HttpHeader;
import org.eclipse.jetty.io.Content;
import org.eclipse.jetty.server.Handler;
import org.eclipse.jetty.server.Request;
import org.eclipse.jetty.server.Response;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.util.BufferUtil;
import org.eclipse.jetty.util.Callback;

/**
 * The JVM peer over HTTP: each request is scored, durably recorded and then answered. It is a plain
 * Jetty handler, which is quicker than a servlet, and needs one round trip to the database.
 *
 * <p>A PUT of a number switches to a pool of that size, so that one warm JVM is timed with several.
 *
 * <p>Usage: HttpService PLAN
 */
public final class HttpService extends Handler.Abstract {
  private static final String INSERT_ONCE = AuditLog.INSERT + " ON CONFLICT (key) DO NOTHING";

  private final Plan plan;
  private final Decider decider;
  private final Map<Integer, HikariDataSource> pools = new ConcurrentHashMap<>();
  private final ThreadLocal<Keys> keysOfThread = ThreadLocal.withInitial(Keys::new);
  private volatile HikariDataSource pool;

  public static void main(String[] arguments) throws Exception {
    Plan plan = Plan.read(arguments[0]);
    Server server = new Server(new InetSocketAddress("127.0.0.1", plan.port()));
    server.setHandler(new HttpService(plan));
    server.start();
    server.join();
  }

  private HttpService(Plan plan) throws Exception {
    this.plan = plan;
    decider = new Decider(plan);
    pool = pools.computeIfAbsent(plan.parallelism(), this::openPool);
  }

  private HikariDataSource openPool(int connections) {
    HikariConfig config = new HikariConfig();
    config.setJdbcUrl(plan.jdbcUrl());
    config.setMaximumPoolSize(connections);
    return new HikariDataSource(config);
  }

  @Override
  public boolean handle(Request request, Response response, Callback callback) throws Exception {
    if (request.getMethod().equals("PUT")) {
      int connections = Integer.parseInt(Content.Source.asString(request));
      pool = pools.computeIfAbsent(connections, this::openPool);
      callback.succeeded();
      return true;
    }
    if (!request.getMethod().equals("POST")) {
      return false;
    }
    byte[] body = BufferUtil.toArray(Content.Source.asByteBuffer(request));
    Application application = Application.decode(body, null);
    Instant now = Instant.now().truncatedTo(ChronoUnit.MICROS);
    Keys keys = keysOfThread.get();
    Decision fresh = decider.decide(application, now);
    Decision stored =
        recordOnce(
            new AuditLog.Row(keys.key(application), now, 0, 0, keys.salt(), application, fresh));
    byte[] message = stored.message(application, stored.decidedAt().toString(), plan);
    response.getHeaders().put(HttpHeader.CONTENT_TYPE, "application/json");
    response.write(true, ByteBuffer.wrap(message), callback);
    return true;
  }

  /** Commits the row if its event is new, and returns the event's stored decision. */
  private Decision recordOnce(AuditLog.Row row) throws SQLException, IOException {
    try (Connection connection = pool.getConnection();
        PreparedStatement insert = connection.prepareStatement(INSERT_ONCE)) {
      AuditLog.bind(insert, row);
      if (insert.executeUpdate() == 1) {
        return row.decision();
      }
      return AuditLog.lookUp(connection, List.of(row.key())).get(row.key());
    }
  }
}

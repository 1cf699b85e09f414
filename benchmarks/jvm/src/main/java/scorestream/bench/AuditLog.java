package scorestream.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;

/** The released table of decisions, written with rewritten JDBC batches. */
class AuditLog {
  static final String COLUMNS =
      "key, seal, decided_at, received_at, score, raw_score, bad_probability,"
          + " source_offset, source_partition, version, salt, model, event_id, application_id,"
          + " applicant_id, outcome, grade, reasons, inputs, credit_report";
  static final int COLUMN_COUNT = 20;
  static final String INSERT =
      "INSERT INTO decisions (" + COLUMNS + ") VALUES (?" + ", ?".repeat(COLUMN_COUNT - 1) + ")";
  private static final String UNIQUE_VIOLATION = "23505";
  private static final ObjectMapper JSON = new ObjectMapper();

  record Row(
      UUID key,
      Instant receivedAt,
      long offset,
      int partition,
      byte[] salt,
      Application application,
      Decision decision) {}

  final Connection connection;

  AuditLog(Plan plan) throws SQLException {
    connection = DriverManager.getConnection(plan.jdbcUrl() + "&reWriteBatchedInserts=true");
    connection.setAutoCommit(false);
  }

  /**
   * Commits the rows that are new, and returns the stored decision of every key. Repeats are rare,
   * so they are looked up only once the unique key has refused a batch.
   */
  Map<UUID, Decision> recordOnce(List<Row> rows) throws SQLException, IOException {
    Map<UUID, Row> fresh = new TreeMap<>(); // In key order, so that writers cannot deadlock.
    rows.forEach(row -> fresh.putIfAbsent(row.key(), row));
    Map<UUID, Decision> stored = new HashMap<>(2 * rows.size());
    while (!commit(fresh.values())) {
      stored.putAll(lookUp(connection, fresh.keySet()));
      fresh.keySet().removeIf(stored::containsKey);
    }
    fresh.forEach((key, row) -> stored.put(key, row.decision()));
    return stored;
  }

  void insert(Collection<Row> rows) throws SQLException {
    try (PreparedStatement insert = connection.prepareStatement(INSERT)) {
      for (Row row : rows) {
        bind(insert, row);
        insert.addBatch();
      }
      insert.executeBatch();
    }
  }

  static void bind(PreparedStatement insert, Row row) throws SQLException {
    Application application = row.application();
    Decision decision = row.decision();
    insert.setObject(1, row.key());
    insert.setLong(2, 0);
    insert.setObject(3, decision.decidedAt().atOffset(ZoneOffset.UTC));
    insert.setObject(4, row.receivedAt().atOffset(ZoneOffset.UTC));
    insert.setDouble(5, decision.score());
    insert.setDouble(6, decision.score());
    insert.setDouble(7, decision.badProbability());
    insert.setLong(8, row.offset());
    insert.setInt(9, row.partition());
    insert.setInt(10, decision.version());
    insert.setBytes(11, row.salt());
    insert.setString(12, application.model());
    insert.setString(13, application.eventId());
    insert.setString(14, application.applicationId());
    insert.setString(15, application.applicantId());
    insert.setString(16, decision.outcome());
    insert.setString(17, decision.grade());
    insert.setString(18, decision.storedReasons());
    insert.setString(19, application.inputs());
    insert.setString(20, application.creditReport());
  }

  private boolean commit(Collection<Row> rows) throws SQLException {
    try {
      insert(rows);
      connection.commit();
      return true;
    } catch (SQLException error) {
      if (!UNIQUE_VIOLATION.equals(error.getSQLState())) {
        throw error;
      }
      connection.rollback();
      return false;
    }
  }

  static Map<UUID, Decision> lookUp(Connection connection, Collection<UUID> keys)
      throws SQLException, IOException {
    Map<UUID, Decision> found = new HashMap<>();
    String sql =
        "SELECT key, version, decided_at, score, bad_probability, outcome, grade, reasons"
            + " FROM decisions WHERE key = ANY (?)";
    try (PreparedStatement select = connection.prepareStatement(sql)) {
      select.setArray(1, connection.createArrayOf("uuid", keys.toArray()));
      for (ResultSet row = select.executeQuery(); row.next(); ) {
        List<Decision.Reason> reasons = new ArrayList<>();
        for (double[] pair : JSON.readValue(row.getString(8), double[][].class)) {
          reasons.add(new Decision.Reason((int) pair[0], pair[1]));
        }
        found.put(
            row.getObject(1, UUID.class),
            new Decision(
                row.getInt(2),
                row.getObject(3, OffsetDateTime.class).toInstant(),
                row.getDouble(4),
                row.getDouble(5),
                row.getString(6),
                row.getString(7),
                reasons));
      }
    }
    return found;
  }
}

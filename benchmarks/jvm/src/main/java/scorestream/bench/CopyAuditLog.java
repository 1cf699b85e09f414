package scorestream.bench;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Instant;
import java.util.Collection;
import java.util.UUID;
import java.util.function.Consumer;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyIn;

/** scorestream's own tables of keys and decisions, written with binary COPY. */
final class CopyAuditLog extends AuditLog {
  private static final byte[] SIGNATURE =
      "PGCOPY\n\377\r\n\0".getBytes(StandardCharsets.ISO_8859_1);
  private static final Instant EPOCH = Instant.parse("2000-01-01T00:00:00Z");
  // Sent in pieces of this size, so that the server works while the rest is encoded.
  private static final int PIECE_BYTES = 64 << 10;

  private final ByteBuffer buffer = ByteBuffer.allocate(2 << 20);
  private final UUID inputLayout;
  private final PreparedStatement nextSeal;

  CopyAuditLog(Plan plan) throws SQLException {
    super(plan);
    inputLayout = plan.inputLayout();
    nextSeal = connection.prepareStatement("SELECT nextval('seal_ids')");
  }

  @Override
  void insert(Collection<Row> rows) throws SQLException {
    long seal; // It chooses the partition.
    try (ResultSet next = nextSeal.executeQuery()) {
      next.next();
      seal = next.getLong(1);
    }
    copy("event_keys (short_key, rest, seal, decided_at)", rows, row -> putKey(row, seal));
    copy("decisions (" + COLUMNS + ", input_layout)", rows, row -> putDecision(row, seal));
  }

  private void copy(String target, Collection<Row> rows, Consumer<Row> put) throws SQLException {
    String sql = "COPY " + target + " FROM STDIN (FORMAT binary)";
    CopyIn copy = connection.unwrap(PGConnection.class).getCopyAPI().copyIn(sql);
    buffer.clear().put(SIGNATURE).putLong(0);
    for (Row row : rows) {
      put.accept(row);
      if (buffer.position() >= PIECE_BYTES) {
        copy.writeToCopy(buffer.array(), 0, buffer.position());
        buffer.clear();
      }
    }
    buffer.putShort((short) -1);
    copy.writeToCopy(buffer.array(), 0, buffer.position());
    copy.endCopy();
  }

  private void putKey(Row row, long seal) {
    buffer.putShort((short) 4);
    buffer.putInt(8).putLong(row.key().getMostSignificantBits());
    buffer.putInt(8).putLong(row.key().getLeastSignificantBits());
    buffer.putInt(8).putLong(seal);
    put(row.decision().decidedAt());
  }

  private void putDecision(Row row, long seal) {
    Application application = row.application();
    Decision decision = row.decision();
    buffer.putShort((short) (COLUMN_COUNT + 1));
    put(row.key());
    buffer.putInt(8).putLong(seal);
    put(decision.decidedAt());
    put(row.receivedAt());
    buffer.putInt(8).putDouble(decision.score());
    buffer.putInt(8).putDouble(decision.score());
    buffer.putInt(8).putDouble(decision.badProbability());
    buffer.putInt(8).putLong(row.offset());
    buffer.putInt(4).putInt(row.partition());
    buffer.putInt(4).putInt(decision.version());
    buffer.putInt(row.salt().length).put(row.salt());
    put(application.model());
    put(application.eventId());
    put(application.applicationId());
    put(application.applicantId());
    put(decision.outcome());
    put(decision.grade());
    put(decision.storedReasons());
    put(application.inputs());
    put(application.creditReport());
    put(application.hasCompactInputs() ? inputLayout : null);
  }

  private void put(Instant time) {
    long seconds = time.getEpochSecond() - EPOCH.getEpochSecond();
    buffer.putInt(8).putLong(seconds * 1_000_000 + time.getNano() / 1000);
  }

  private void put(UUID id) {
    if (id == null) {
      buffer.putInt(-1);
    } else {
      buffer.putInt(16).putLong(id.getMostSignificantBits()).putLong(id.getLeastSignificantBits());
    }
  }

  private void put(String text) {
    if (text == null) {
      buffer.putInt(-1);
    } else {
      byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
      buffer.putInt(bytes.length).put(bytes);
    }
  }
}

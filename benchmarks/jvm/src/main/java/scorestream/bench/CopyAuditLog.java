package scorestream.bench;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyIn;

/** The table of decisions, written with binary COPY. */
final class CopyAuditLog extends AuditLog {
  private static final byte[] SIGNATURE =
      "PGCOPY\n\377\r\n\0".getBytes(StandardCharsets.ISO_8859_1);
  private static final Instant EPOCH = Instant.parse("2000-01-01T00:00:00Z");
  // Sent in pieces of this size, so that the server works while the rest is encoded.
  private static final int PIECE_BYTES = 64 << 10;

  private final ByteBuffer buffer = ByteBuffer.allocate(2 << 20);

  CopyAuditLog(Plan plan) throws SQLException {
    super(plan);
  }

  @Override
  void insert(Collection<Row> rows) throws SQLException {
    String sql = "COPY " + COLUMNS + " FROM STDIN (FORMAT binary)";
    CopyIn copy = connection.unwrap(PGConnection.class).getCopyAPI().copyIn(sql);
    buffer.clear().put(SIGNATURE).putLong(0);
    for (Row row : rows) {
      put(row);
      if (buffer.position() >= PIECE_BYTES) {
        copy.writeToCopy(buffer.array(), 0, buffer.position());
        buffer.clear();
      }
    }
    buffer.putShort((short) -1);
    copy.writeToCopy(buffer.array(), 0, buffer.position());
    copy.endCopy();
  }

  private void put(Row row) {
    Application application = row.application();
    Decision decision = row.decision();
    buffer.putShort((short) COLUMN_COUNT);
    buffer.putInt(16).putLong(row.key().getMostSignificantBits());
    buffer.putLong(row.key().getLeastSignificantBits());
    buffer.putInt(8).putLong(0);
    buffer.putInt(8).putLong(ChronoUnit.MICROS.between(EPOCH, decision.decidedAt()));
    buffer.putInt(8).putLong(ChronoUnit.MICROS.between(EPOCH, row.receivedAt()));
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

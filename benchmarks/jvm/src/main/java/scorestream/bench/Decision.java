package scorestream.bench;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.time.Instant;
import java.util.List;

/** What was decided about an application. */
record Decision(
    int version,
    Instant decidedAt,
    double score,
    double badProbability,
    String outcome,
    String grade,
    List<Reason> reasons) {

  record Reason(int number, double points) {}

  private static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).build();

  /** The reasons as the audit table keeps them: [[number, points], ...]. */
  String storedReasons() {
    StringBuilder text = new StringBuilder(64).append('[');
    for (Reason reason : reasons) {
      text.append(text.length() > 1 ? ",[" : "[");
      text.append(reason.number()).append(',').append(reason.points()).append(']');
    }
    return text.append(']').toString();
  }

  /** The message to publish. `time` is `decidedAt` as text, which a batch formats only once. */
  byte[] message(Application application, String time, Plan plan) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream(768);
    try (JsonGenerator json = JSON.createGenerator(bytes)) {
      json.writeStartObject();
      json.writeStringField("event_id", application.eventId());
      json.writeStringField("application_id", application.applicationId());
      json.writeStringField("model", application.model());
      json.writeNumberField("version", version);
      json.writeStringField("decided_at", time);
      json.writeNumberField("score", Math.round(score));
      json.writeNumberField("raw_score", score);
      json.writeNumberField("bad_probability", badProbability);
      json.writeStringField("grade", grade);
      json.writeStringField("outcome", outcome);
      json.writeArrayFieldStart("reasons");
      for (Reason reason : reasons) {
        Plan.Wording wording = plan.reasons().get(reason.number());
        json.writeStartObject();
        json.writeStringField("code", wording.code());
        json.writeStringField("text", wording.text());
        json.writeNumberField("points", reason.points());
        json.writeEndObject();
      }
      json.writeEndArray();
      json.writeStringField("decided_by", "model");
      json.writeEndObject();
    }
    return bytes.toByteArray();
  }
}

package scorestream.bench;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** A decoded message. `inputs` is the text of its features, which spares encoding them again. */
record Application(
    String eventId,
    String applicationId,
    String applicantId,
    String model,
    Map<String, Object> features,
    String inputs) {

  private static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  static Application decode(byte[] payload) throws IOException {
    String eventId = null, applicationId = null, applicantId = null, model = null, inputs = null;
    Map<String, Object> features = new HashMap<>(64);
    try (JsonParser parser = JSON.createParser(payload)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (name) {
          case "event_id" -> eventId = parser.getText();
          case "application_id" -> applicationId = parser.getText();
          case "applicant_id" -> applicantId = parser.getText();
          case "model" -> model = parser.getText();
          case "features" -> {
            int start = (int) parser.currentTokenLocation().getByteOffset();
            readFeatures(parser, features);
            int end = (int) parser.currentLocation().getByteOffset();
            inputs = new String(payload, start, end - start, StandardCharsets.UTF_8);
          }
          default -> parser.skipChildren();
        }
      }
    }
    return new Application(eventId, applicationId, applicantId, model, features, inputs);
  }

  private static void readFeatures(JsonParser parser, Map<String, Object> features)
      throws IOException {
    for (String name; (name = parser.nextFieldName()) != null; ) {
      JsonToken token = parser.nextToken();
      if (token.isNumeric()) {
        features.put(name, parser.getDoubleValue());
      } else if (token != JsonToken.VALUE_NULL) {
        features.put(name, parser.getText());
      }
    }
  }
}

package scorestream.bench;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A decoded message. `inputs` and `creditReport` are text cut from the message, which spares
 * encoding them again. `inputs` is an array if the features came in the order of a layout.
 */
record Application(
    String eventId,
    String applicationId,
    String applicantId,
    String model,
    Map<String, Object> features,
    String inputs,
    String creditReport) {

  private static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  /** `layout` is the names of the features, or null to keep them as an object. */
  static Application decode(byte[] payload, List<String> layout) throws IOException {
    String eventId = null, applicationId = null, applicantId = null, model = null, inputs = null;
    String creditReport = null;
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
            String array = readFeatures(parser, features, layout);
            inputs = array != null ? array : textSince(start, parser, payload);
          }
          case "credit_report" -> {
            int start = (int) parser.currentTokenLocation().getByteOffset();
            parser.skipChildren();
            creditReport = textSince(start, parser, payload);
          }
          default -> parser.skipChildren();
        }
      }
    }
    return new Application(
        eventId, applicationId, applicantId, model, features, inputs, creditReport);
  }

  boolean hasCompactInputs() {
    return inputs.charAt(0) == '[';
  }

  private static String textSince(int start, JsonParser parser, byte[] payload) {
    int end = (int) parser.currentLocation().getByteOffset();
    return new String(payload, start, end - start, StandardCharsets.UTF_8);
  }

  /** Returns the values as a JSON array, or null if the names are not those of the layout. */
  private static String readFeatures(
      JsonParser parser, Map<String, Object> features, List<String> layout) throws IOException {
    StringBuilder array = layout == null ? null : new StringBuilder(192);
    int count = 0;
    for (String name; (name = parser.nextFieldName()) != null; count++) {
      JsonToken token = parser.nextToken();
      if (array != null && count < layout.size() && name.equals(layout.get(count))) {
        appendValue(parser, array.append(count == 0 ? '[' : ','));
      } else {
        array = null;
      }
      if (token.isNumeric()) {
        features.put(name, parser.getDoubleValue());
      } else if (token != JsonToken.VALUE_NULL) {
        features.put(name, parser.getText());
      }
    }
    return array != null && count == layout.size() ? array.append(']').toString() : null;
  }

  private static void appendValue(JsonParser parser, StringBuilder array) throws IOException {
    if (parser.hasToken(JsonToken.VALUE_STRING)) {
      JsonStringEncoder.getInstance().quoteAsString(parser.getText(), array.append('"'));
      array.append('"');
    } else {
      array.append(parser.getTextCharacters(), parser.getTextOffset(), parser.getTextLength());
    }
  }
}

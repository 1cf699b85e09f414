package scorestream.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.File;
import java.io.IOException;
import java.net.URI;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** What a peer is to do, as benchmarks/peers.py writes it. Grades are listed best first. */
record Plan(
    String bootstrapServers,
    String applications,
    String decisions,
    String group,
    String databaseUrl,
    String compression,
    int batchSize,
    int parallelism,
    int port,
    UUID inputLayout,
    List<String> inputNames,
    String pmml,
    int version,
    double baseScore,
    double goodOdds,
    double pdo,
    double declineAtOrBelow,
    double referAtOrBelow,
    LinkedHashMap<String, Double> grades,
    List<Wording> reasons,
    Map<String, Integer> reasonNumbers,
    Map<String, Integer> missingReasonNumbers) {

  /** A reason's index in the plan is the number under which it is stored. */
  record Wording(String code, String text) {}

  String jdbcUrl() {
    URI url = URI.create(databaseUrl);
    String[] login = url.getUserInfo().split(":");
    return "jdbc:postgresql://%s:%d%s?user=%s&password=%s&prepareThreshold=1"
        .formatted(url.getHost(), url.getPort(), url.getPath(), login[0], login[1]);
  }

  static Plan read(String path) throws IOException {
    return new ObjectMapper()
        .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
        .readValue(new File(path), Plan.class);
  }
}

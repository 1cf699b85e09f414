package scorestream.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.File;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;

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
    String pmml,
    int version,
    double baseScore,
    double goodOdds,
    double pdo,
    double declineAtOrBelow,
    double referAtOrBelow,
    LinkedHashMap<String, Double> grades,
    List<Wording> reasons) {

  /** A reason's index in the plan is the number under which it is stored. */
  record Wording(String code, String text) {}

  static Plan read(String path) throws IOException {
    return new ObjectMapper()
        .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
        .readValue(new File(path), Plan.class);
  }
}

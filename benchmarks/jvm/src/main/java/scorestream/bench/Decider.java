package scorestream.bench;

import java.io.File;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jpmml.evaluator.Evaluator;
import org.jpmml.evaluator.LoadingModelEvaluatorBuilder;
import org.jpmml.evaluator.scorecard.ComplexScorecardScore;

/** Scores with JPMML-Evaluator and applies the plan's policy. Threads may share one. */
final class Decider {
  private static final int REASONS = 4;

  private final Plan plan;
  private final Evaluator evaluator;
  private final String target;

  Decider(Plan plan) throws Exception {
    this.plan = plan;
    var builder = new LoadingModelEvaluatorBuilder().load(new File(plan.pmml()));
    // The target already holds the reasons with their points, so Output fields are wasted work.
    builder.getModel().setOutput(null);
    evaluator = builder.build().verify();
    target = evaluator.getTargetFields().get(0).getName();
  }

  Decision decide(Application application, Instant now) {
    var result = (ComplexScorecardScore<?>) evaluator.evaluate(application.features()).get(target);
    double score = result.getValue().doubleValue();
    double goodOdds = plan.goodOdds() * Math.pow(2, (score - plan.baseScore()) / plan.pdo());
    String outcome =
        score <= plan.declineAtOrBelow()
            ? "decline"
            : score <= plan.referAtOrBelow() ? "refer" : "approve";
    List<Decision.Reason> reasons = reasons(result, application.features());
    return new Decision(
        plan.version(), now, score, 1 / (1 + goodOdds), outcome, grade(score), reasons);
  }

  private String grade(double score) {
    for (var grade : plan.grades().entrySet()) {
      if (score >= grade.getValue()) {
        return grade.getKey();
      }
    }
    return null;
  }

  /** The largest shortfalls, kept in order as they come, which is cheaper than sorting all. */
  private List<Decision.Reason> reasons(
      ComplexScorecardScore<?> result, Map<String, Object> features) {
    List<Decision.Reason> best = new ArrayList<>(REASONS + 1);
    for (var shortfall : result.getReasonCodePoints().entrySet()) {
      double points = shortfall.getValue().doubleValue();
      int rank = best.size();
      while (rank > 0 && best.get(rank - 1).points() < points) {
        rank--;
      }
      if (points > 0 && rank < REASONS) {
        String code = shortfall.getKey();
        var numbers =
            features.containsKey(code) ? plan.reasonNumbers() : plan.missingReasonNumbers();
        best.add(rank, new Decision.Reason(numbers.get(code), points));
        if (best.size() > REASONS) {
          best.remove(REASONS);
        }
      }
    }
    return best;
  }
}

package scorestream.bench;

import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jpmml.evaluator.Evaluator;
import org.jpmml.evaluator.EvaluatorUtil;
import org.jpmml.evaluator.InputField;
import org.jpmml.evaluator.LoadingModelEvaluatorBuilder;

/**
 * Times JPMML on applicants that are already in memory.
 *
 * <p>Arguments: seconds to run, a PMML file, a JSON Lines file, and the name of the result to add up.
 * Prints the CPU seconds a row of the fastest pass, without the collector's threads, and that sum.
 */
public final class Evaluate {
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

  public static void main(String[] arguments) throws Exception {
    long nanoseconds = (long) (Double.parseDouble(arguments[0]) * 1e9);
    Evaluator evaluator = new LoadingModelEvaluatorBuilder().load(new File(arguments[1])).build();
    MappingIterator<Map<String, Object>> lines =
        new ObjectMapper().readerFor(Map.class).readValues(new File(arguments[2]));
    List<Map<String, Object>> rows = lines.readAll();
    long fastest = Long.MAX_VALUE;
    double sum;
    long end = THREADS.getCurrentThreadCpuTime() + nanoseconds;
    do {
      long start = THREADS.getCurrentThreadCpuTime();
      sum = pass(evaluator, rows, arguments[3]);
      fastest = Math.min(fastest, THREADS.getCurrentThreadCpuTime() - start);
    } while (THREADS.getCurrentThreadCpuTime() < end);
    System.out.println(fastest / 1e9 / rows.size() + " " + sum);
  }

  private static double pass(Evaluator evaluator, List<Map<String, Object>> rows, String result) {
    List<InputField> fields = evaluator.getInputFields();
    double sum = 0;
    for (Map<String, Object> row : rows) {
      Map<String, Object> values = new HashMap<>(2 * fields.size());
      for (InputField field : fields) {
        values.put(field.getName(), field.prepare(row.get(field.getName())));
      }
      sum += ((Number) EvaluatorUtil.decode(evaluator.evaluate(values).get(result))).doubleValue();
    }
    return sum;
  }
}

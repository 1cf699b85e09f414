package scorestream.bench;

import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jpmml.evaluator.Evaluator;
import org.jpmml.evaluator.EvaluatorUtil;
import org.jpmml.evaluator.InputField;
import org.jpmml.evaluator.LoadingModelEvaluatorBuilder;
import org.jpmml.evaluator.PMMLTransformer;

/**
 * Times JPMML on applicants that are already in memory.
 *
 * <p>It runs until its fastest pass has stopped improving, so that the JIT compiler has finished.
 *
 * <p>Arguments: seconds to wait for that, a PMML file, a JSON Lines file, the name of the result to add up,
 * and "interpreted" or "transpiled". Prints the CPU seconds a row of the fastest pass, without the
 * collector's threads, and that sum. Ends with "fails" if JPMML-Transpiler cannot compile the model.
 */
public final class Evaluate {
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  private static final double IMPROVEMENT = 0.97;

  public static void main(String[] arguments) throws Exception {
    long nanoseconds = (long) (Double.parseDouble(arguments[0]) * 1e9);
    LoadingModelEvaluatorBuilder builder =
        new LoadingModelEvaluatorBuilder().load(new File(arguments[1]));
    if (arguments[4].equals("transpiled")) {
      try {
        builder.transform(transpiler());
      } catch (IOException failure) {
        System.out.println("fails");
        return;
      }
    }
    Evaluator evaluator = builder.build();
    MappingIterator<Map<String, Object>> lines =
        new ObjectMapper().readerFor(Map.class).readValues(new File(arguments[2]));
    List<Map<String, Object>> rows = lines.readAll();
    long fastest = Long.MAX_VALUE;
    long toBeat = Long.MAX_VALUE;
    double sum;
    long end = THREADS.getCurrentThreadCpuTime() + nanoseconds;
    do {
      long start = THREADS.getCurrentThreadCpuTime();
      sum = pass(evaluator, rows, arguments[3]);
      long finish = THREADS.getCurrentThreadCpuTime();
      fastest = Math.min(fastest, finish - start);
      if (fastest < IMPROVEMENT * toBeat) {
        toBeat = fastest;
        end = finish + nanoseconds;
      }
    } while (THREADS.getCurrentThreadCpuTime() < end);
    System.out.println(fastest / 1e9 / rows.size() + " " + sum);
  }

  /** By reflection, as Maven Central lacks this release: engine.py puts it on the class path. */
  @SuppressWarnings("unchecked")
  private static PMMLTransformer<IOException> transpiler() throws ReflectiveOperationException {
    Object inMemory =
        Class.forName("org.jpmml.transpiler.InMemoryTranspiler")
            .getConstructor(String.class)
            .newInstance((Object) null);
    return (PMMLTransformer<IOException>)
        Class.forName("org.jpmml.transpiler.TranspilerTransformer")
            .getConstructor(Class.forName("org.jpmml.transpiler.Transpiler"))
            .newInstance(inMemory);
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

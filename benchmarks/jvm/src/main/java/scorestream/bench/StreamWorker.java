package scorestream.bench;

import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The JVM peer: each thread consumes, scores, records, publishes and then commits offsets.
 *
 * <p>Usage: StreamWorker batch|copy PLAN
 */
public final class StreamWorker {
  private final Plan plan;
  private final Decider decider;
  private final AuditLog audit;
  private final KafkaConsumer<byte[], byte[]> consumer;
  private final KafkaProducer<String, byte[]> producer;
  private final Keys keys = new Keys();

  public static void main(String[] arguments) throws Exception {
    Plan plan = Plan.read(arguments[1]);
    Decider decider = new Decider(plan);
    List<StreamWorker> workers = new ArrayList<>();
    while (workers.size() < plan.parallelism()) {
      AuditLog audit = arguments[0].equals("copy") ? new CopyAuditLog(plan) : new AuditLog(plan);
      workers.add(new StreamWorker(plan, decider, audit));
    }
    workers.forEach(worker -> new Thread(worker::run).start());
  }

  private StreamWorker(Plan plan, Decider decider, AuditLog audit) throws Exception {
    this.plan = plan;
    this.decider = decider;
    this.audit = audit;
    Map<String, Object> consuming = new HashMap<>();
    consuming.put("bootstrap.servers", plan.bootstrapServers());
    consuming.put("group.id", plan.group());
    consuming.put("enable.auto.commit", false);
    consuming.put("auto.offset.reset", "earliest");
    consuming.put("isolation.level", "read_committed");
    consuming.put("max.poll.records", plan.batchSize());
    consuming.put("max.partition.fetch.bytes", 4 << 20);
    consuming.put("receive.buffer.bytes", -1);
    consumer =
        new KafkaConsumer<>(consuming, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    Map<String, Object> producing = new HashMap<>();
    producing.put("bootstrap.servers", plan.bootstrapServers());
    producing.put("enable.idempotence", true);
    producing.put("acks", "all");
    producing.put("compression.type", plan.compression());
    producing.put("batch.size", 256 << 10);
    producing.put("linger.ms", 50); // Each batch ends with a flush, which does not wait for this.
    producing.put("send.buffer.bytes", -1);
    producer = new KafkaProducer<>(producing, new StringSerializer(), new ByteArraySerializer());
  }

  private void run() {
    try {
      consumer.subscribe(List.of(plan.applications()));
      while (true) {
        ConsumerRecords<byte[], byte[]> records = consumer.poll(Duration.ofSeconds(1));
        if (!records.isEmpty()) {
          settle(records);
        }
      }
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private void settle(ConsumerRecords<byte[], byte[]> records) throws Exception {
    Instant now = Instant.now().truncatedTo(ChronoUnit.MICROS);
    List<AuditLog.Row> rows = decide(records, now);
    publish(rows, audit.recordOnce(rows), now);
    consumer.commitAsync(records.nextOffsets(), null);
  }

  private List<AuditLog.Row> decide(ConsumerRecords<byte[], byte[]> records, Instant now)
      throws Exception {
    List<AuditLog.Row> rows = new ArrayList<>(records.count());
    for (ConsumerRecord<byte[], byte[]> record : records) {
      Application application = Application.decode(record.value(), plan.inputNames());
      rows.add(
          new AuditLog.Row(
              keys.key(application),
              Instant.ofEpochMilli(record.timestamp()),
              record.offset(),
              record.partition(),
              keys.salt(),
              application,
              decider.decide(application, now)));
    }
    return rows;
  }

  private void publish(List<AuditLog.Row> rows, Map<UUID, Decision> stored, Instant now)
      throws Exception {
    String nowText = now.toString();
    List<Future<?>> deliveries = new ArrayList<>(rows.size());
    for (AuditLog.Row row : rows) {
      Decision decision = stored.get(row.key());
      String time = decision.decidedAt().equals(now) ? nowText : decision.decidedAt().toString();
      byte[] message = decision.message(row.application(), time, plan);
      String key = row.application().applicationId();
      deliveries.add(producer.send(new ProducerRecord<>(plan.decisions(), key, message)));
    }
    producer.flush();
    for (Future<?> delivery : deliveries) {
      delivery.get();
    }
  }
}

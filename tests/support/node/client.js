// A lender's Node service. It reads one job as JSON on standard input, and prints its result.
const { Kafka, Partitioners, logLevel } = require("kafkajs");
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");

async function produce(kafka, registry, { topic, messages }) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const { type, schema, value } of messages) {
    const { id } = await registry.register({ type, schema }, { subject: `${topic}-${type}` });
    await producer.send({ topic, messages: [{ value: await registry.encode(id, value) }] });
  }
  await producer.disconnect();
}

async function consume(kafka, registry, { topic, count }) {
  const consumer = kafka.consumer({ groupId: `${topic}-node`, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  const values = [];
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, (event) => reject(event.payload.error));
    const eachMessage = async ({ message }) => {
      if (values.push(message.value) === count) resolve();
    };
    consumer.run({ eachMessage });
  });
  await consumer.disconnect();
  const decode = (value) => (value[0] === 0 ? registry.decode(value) : JSON.parse(value));
  console.log(JSON.stringify(await Promise.all(values.map(decode))));
}

const job = JSON.parse(require("fs").readFileSync(0));
const kafka = new Kafka({ brokers: job.brokers.split(","), logLevel: logLevel.NOTHING });
const registry = new SchemaRegistry({ host: job.registry });
({ produce, consume })[job.action](kafka, registry, job).catch((error) => {
  console.error(error);
  process.exit(1);
});

"""Avro to JSON in machine code, compiled for each writer's schema.

fastavro takes several times as long to read a message as the rest of a worker does to decide it.
This reads the ordinary messages, and gives up on any other, which fastavro then reads or refuses.

| Module | Job |
|---|---|
| `cursor` | The only code that touches the buffers. Every access is checked against their ends |
| `scalars` | Numbers, text and times, from Avro's form to JSON's |
| `transcoder` | Following a schema, and calling the result |
"""

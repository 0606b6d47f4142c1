import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.apicurio.registry.utils.converter.avro.AvroData;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.io.*;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.sql.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.zip.GZIPOutputStream;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs snapshot.sql and changes.sql under Debezium, once for each of some settings. For each it writes
 * NAME.jsonl.gz, which has every message as three converters encode it. It writes the tables'
 * final rows, as PostgreSQL itself spells them, to tables.jsonl.gz.
 */
public class Recorder {
  static final URI SERVER = URI.create(System.getenv("STREAMD_TEST_POSTGRES"));
  static final String[] LOGIN = SERVER.getUserInfo().split(":");
  static final ObjectMapper JSON = new ObjectMapper();

  static final Map<String, Map<String, String>> SETTINGS = Map.of(
      "precise", Map.of(),
      "string", Map.of("decimal.handling.mode", "string", "time.precision.mode", "nanoseconds", "hstore.handling.mode", "map"),
      "double", Map.of("decimal.handling.mode", "double", "time.precision.mode", "connect"));

  public static void main(String[] args) throws Exception {
    Path folder = Files.createDirectories(Path.of(args[0]));
    String url = "jdbc:postgresql://" + SERVER.getHost() + ":" + SERVER.getPort() + SERVER.getPath();
    try (Connection connection = DriverManager.getConnection(url, LOGIN[0], LOGIN[1]); Statement db = connection.createStatement()) {
      for (String name : SETTINGS.keySet()) {
        try (PrintStream out = gzipped(folder.resolve(name + ".jsonl.gz"))) {
          record(db, name, out);
        }
      }
      try (PrintStream out = gzipped(folder.resolve("tables.jsonl.gz"))) {
        ResultSet rows = db.executeQuery(Files.readString(Path.of("tables.sql")));
        while (rows.next()) out.println(JSON.createObjectNode().put("table", rows.getString(1)).put("row", rows.getString(2)));
      }
    }
  }

  static PrintStream gzipped(Path file) throws IOException {
    return new PrintStream(new GZIPOutputStream(Files.newOutputStream(file)), false, StandardCharsets.UTF_8);
  }

  static void record(Statement db, String name, PrintStream out) throws Exception {
    db.execute(Files.readString(Path.of("snapshot.sql")));
    BlockingQueue<SourceRecord> queue = new LinkedBlockingQueue<>();
    try (var engine = DebeziumEngine.create(Connect.class).using(properties(name)).notifying(event -> queue.add(event.value())).build()) {
      new Thread(engine).start();
      boolean streaming = false;
      for (boolean ended = false; !ended; ) {
        SourceRecord record = Objects.requireNonNull(queue.poll(1, TimeUnit.MINUTES), "Debezium has gone quiet");
        boolean heartbeat = record.topic().startsWith("__debezium-heartbeat");
        if (heartbeat && streaming) continue;
        ObjectNode line = JSON.createObjectNode().put("topic", record.topic());
        encode(line.putObject("key"), record.keySchema(), record.key(), true);
        encode(line.putObject("value"), record.valueSchema(), record.value(), false);
        out.println(line);
        if (heartbeat) { // the first one follows the snapshot
          streaming = true;
          db.execute(Files.readString(Path.of("changes.sql")));
          db.execute("SELECT pg_logical_emit_message(true, 'recorder', 'the end')");
        }
        ended = record.topic().endsWith(".message");
      }
    }
  }

  static Properties properties(String name) {
    Properties p = new Properties();
    p.putAll(Map.of("database.hostname", SERVER.getHost(), "database.port", "" + SERVER.getPort(), "database.dbname", SERVER.getPath().substring(1),
        "database.user", LOGIN[0], "database.password", LOGIN[1]));
    p.putAll(Map.of("name", name, "slot.name", name, "topic.prefix", "db", "plugin.name", "pgoutput",
        "connector.class", "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "skipped.operations", "none", "heartbeat.interval.ms", "3600000", "provide.transaction.metadata", "true"));
    p.putAll(SETTINGS.get(name));
    return p;
  }

  /** Leaves the object empty for a null, as in a tombstone. */
  static void encode(ObjectNode into, Schema schema, Object value, boolean isKey) throws IOException {
    if (value == null) return;
    for (boolean wrapped : List.of(false, true)) {
      try (JsonConverter converter = new JsonConverter()) {
        converter.configure(Map.of("schemas.enable", wrapped), isKey);
        into.put(wrapped ? "wrapped" : "bare", new String(converter.fromConnectData("", schema, value), StandardCharsets.UTF_8));
      }
    }
    AvroData converter = new AvroData(10);
    org.apache.avro.Schema avroSchema = converter.fromConnectSchema(schema);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    new GenericDatumWriter<>(avroSchema).write(converter.fromConnectData(schema, value), EncoderFactory.get().directBinaryEncoder(bytes, null));
    into.put("schema", avroSchema.toString()).put("avro", bytes.toByteArray());
  }
}

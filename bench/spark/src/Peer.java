import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.json_tuple;
import static org.apache.spark.sql.functions.struct;
import static org.apache.spark.sql.functions.to_json;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.streaming.state.StateStore;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Runs scripts on Spark Structured Streaming; ../../peer.go has the protocol.
 *
 * <p>A script's last statement is a query of the view {@code input}, which has the fields that
 * {@code bench.columns} lists. {@code bench.format} is the connector at both ends, with the options
 * {@code bench.source.*} and {@code bench.sink.*}. {@code bench.key} keys the records of a topic.
 */
public final class Peer {
  private static final BufferedReader REQUESTS = new BufferedReader(new InputStreamReader(System.in));

  public static void main(String[] args) {
    try {
      var spark = SparkSession.builder().getOrCreate();
      for (String path; (path = REQUESTS.readLine()) != null; ) {
        var script = Files.readString(Path.of(path)).replaceAll("(?m)^--.*", "");
        new Peer(spark.newSession()).run(List.of(script.strip().split(";\\s*")));
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private final SparkSession spark;

  private Peer(SparkSession spark) {
    this.spark = spark;
  }

  private void run(List<String> statements) throws Exception {
    statements.subList(0, statements.size() - 1).forEach(spark::sql);
    input().createTempView("input");
    var interval = setting("interval");
    var writer =
        output(spark.sql(statements.get(statements.size() - 1)))
            .options(options("sink"))
            .outputMode(setting("outputMode"))
            .trigger(interval.isEmpty() ? Trigger.AvailableNow() : Trigger.ProcessingTime(interval));

    // The last job's state and garbage are not this one's to pay for.
    StateStore.stop();
    System.gc();

    System.out.println("start");
    var query = writer.start();
    if (!interval.isEmpty()) {
      REQUESTS.readLine();
      query.stop();
    }
    query.awaitTermination();
    System.out.println("done");
  }

  private Dataset<Row> input() {
    var columns = StructType.fromDDL(setting("columns"));
    var reader = spark.readStream().format(setting("format")).options(options("source"));
    if (!setting("format").equals("kafka")) return reader.schema(columns).load();
    return reader
        .load()
        .select(json_tuple(col("value").cast("string"), columns.fieldNames()).as(columns.fieldNames()))
        .select(Arrays.stream(columns.fields()).map(f -> col(f.name()).cast(f.dataType())).toArray(Column[]::new));
  }

  private DataStreamWriter<Row> output(Dataset<Row> rows) {
    if (setting("format").equals("kafka")) {
      var value = to_json(struct(col("*"))).as("value");
      var key = setting("key");
      return (key.isEmpty() ? rows.select(value) : rows.select(col(key).cast("string").as("key"), value)).writeStream().format("kafka");
    }
    if (setting("outputMode").equals("append")) return rows.writeStream().format("json");
    // The file sink takes no updates, so each batch is written to a folder of its own.
    var folder = setting("sink.path");
    VoidFunction2<Dataset<Row>, Long> write = (batch, n) -> batch.write().json("%s/%09d".formatted(folder, n));
    return rows.writeStream().foreachBatch(write);
  }

  private String setting(String name) {
    return spark.conf().get("bench." + name, "");
  }

  private Map<String, String> options(String end) {
    var prefix = "bench." + end + ".";
    var found = new HashMap<String, String>();
    CollectionConverters.asJava(spark.conf().getAll())
        .forEach(
            (name, value) -> {
              if (name.startsWith(prefix)) found.put(name.substring(prefix.length()), value);
            });
    return found;
  }
}

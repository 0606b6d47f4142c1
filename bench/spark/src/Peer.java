import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.streaming.state.StateStore;
import org.apache.spark.sql.streaming.Trigger;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Runs scripts on Spark Structured Streaming; ../../peer.go has the protocol.
 *
 * <p>A script's last statement is a query of the view {@code input}, which is the topic, and gives
 * the columns {@code key} and {@code value}. The settings {@code bench.source.*} and {@code
 * bench.sink.*} are the options of the two Kafka connectors.
 */
public final class Peer {
  public static void main(String[] args) {
    try {
      var spark = SparkSession.builder().getOrCreate();
      var scripts = new BufferedReader(new InputStreamReader(System.in));
      for (String path; (path = scripts.readLine()) != null; ) {
        var script = Files.readString(Path.of(path)).replaceAll("(?m)^--.*", "");
        run(spark.newSession(), List.of(script.strip().split(";\\s*")));
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static void run(SparkSession spark, List<String> statements) throws Exception {
    statements.subList(0, statements.size() - 1).forEach(spark::sql);
    spark.readStream().format("kafka").options(settings(spark, "bench.source.")).load().createTempView("input");
    var writer =
        spark.sql(statements.get(statements.size() - 1))
            .writeStream()
            .format("kafka")
            .options(settings(spark, "bench.sink."))
            .outputMode(spark.conf().get("bench.outputMode"))
            .trigger(Trigger.AvailableNow());

    // The last job's state and garbage are not this one's to pay for.
    StateStore.stop();
    System.gc();

    System.out.println("start");
    writer.start().awaitTermination();
    System.out.println("done");
  }

  private static Map<String, String> settings(SparkSession spark, String prefix) {
    var found = new HashMap<String, String>();
    CollectionConverters.asJava(spark.conf().getAll())
        .forEach(
            (name, value) -> {
              if (name.startsWith(prefix)) found.put(name.substring(prefix.length()), value);
            });
    return found;
  }
}

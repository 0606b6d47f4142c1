import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.StringReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/**
 * Runs jobs on Kafka Streams; ../../peer.go has the protocol.
 *
 * <p>A script is a file of properties, in which {@code bench.job} names a {@link Job}.
 */
public final class Peer {
  /** A workload, from JSON records to keyed JSON rows. */
  interface Job {
    KStream<String, byte[]> declare(KStream<byte[], byte[]> records, Progress progress, Properties settings) throws Exception;
  }

  public static void main(String[] args) {
    try {
      var scripts = new BufferedReader(new InputStreamReader(System.in));
      for (String path; (path = scripts.readLine()) != null; ) {
        var settings = new Properties();
        settings.load(new StringReader(Files.readString(Path.of(path))));
        run(settings);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static void run(Properties settings) throws Exception {
    var job = (Job) Class.forName(settings.getProperty("bench.job")).getDeclaredConstructor().newInstance();
    var progress = new Progress(Long.parseLong(settings.getProperty("bench.records")));
    var builder = new StreamsBuilder();
    var records = builder.stream(settings.getProperty("bench.input"), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()));
    job.declare(records, progress, settings).to(settings.getProperty("bench.output"), Produced.with(Serdes.String(), Serdes.ByteArray()));

    // The last job's garbage is not this one's to pay for.
    System.gc();

    try (var streams = new KafkaStreams(builder.build(), settings)) {
      System.out.println("start");
      streams.start();
      while (!progress.finished()) {
        if (!streams.state().isRunningOrRebalancing()) throw new IllegalStateException("the job is " + streams.state());
        Thread.sleep(10);
      }
    } // which commits
    System.out.println("done");
  }
}

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Java's client, as the other side of java_test.go: write|read BROKERS CODEC=TOPIC... */
public class Peer {
  public static void main(String[] args) {
    for (String pair : List.of(args).subList(2, args.length)) {
      String[] codecAndTopic = pair.split("=");
      Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", args[1]));
      if (args[0].equals("write")) {
        write(settings, codecAndTopic[0], codecAndTopic[1]);
      } else {
        read(settings, codecAndTopic[0], codecAndTopic[1]);
      }
    }
  }

  /** Commits 1,000 records, every hundredth a tombstone, between two transactions that it aborts. */
  static void write(Map<String, Object> settings, String codec, String topic) {
    settings.putAll(Map.of("compression.type", codec, "transactional.id", topic, "linger.ms", 100));
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      producer.initTransactions();
      for (boolean commit : List.of(false, true, false)) {
        producer.beginTransaction();
        for (int n = 0; n < 1000; n++) {
          String value = n % 100 == 0 ? null : "{\"n\":" + n + ",\"s\":\"\u00e9\"}";
          var record = new ProducerRecord<>(topic, null, 1_700_000_000_000L + n, "k" + n, value);
          record.headers().add("h", ("v" + n).getBytes(StandardCharsets.UTF_8));
          producer.send(record);
        }
        producer.flush();
        if (commit) {
          producer.commitTransaction();
        } else {
          producer.abortTransaction();
        }
      }
    }
  }

  /** Prints the committed records. */
  static void read(Map<String, Object> settings, String codec, String topic) {
    settings.putAll(Map.of("isolation.level", "read_committed", "auto.offset.reset", "earliest", "fetch.max.wait.ms", 10));
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      List<TopicPartition> partitions = new ArrayList<>();
      consumer.partitionsFor(topic).forEach(p -> partitions.add(new TopicPartition(topic, p.partition())));
      consumer.assign(partitions);
      var ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (var r : consumer.poll(Duration.ofMillis(100))) {
          String header = new String(r.headers().lastHeader("h").value(), StandardCharsets.UTF_8);
          System.out.println(String.join(" ", codec, "" + r.partition(), r.key(), r.value(), header, "" + r.timestamp()));
        }
      }
    }
  }
}

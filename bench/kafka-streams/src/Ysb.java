import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.api.Record;

final class Ysb implements Peer.Job {
  // After a repartition, time is the latest that any sender has reached, and on a backlog senders
  // drift far apart. With a grace of 5 s, the slower one's records would be dropped.
  private static final TimeWindows WINDOWS = TimeWindows.ofSizeAndGrace(Duration.ofSeconds(10), Duration.ofDays(1));
  private static final byte[] NOTHING = {};

  private final Map<String, String> campaigns = new HashMap<>();

  @Override
  public KStream<String, byte[]> declare(KStream<byte[], byte[]> records, Progress progress, Properties settings) throws IOException {
    var ads = Files.readAllLines(Path.of(settings.getProperty("bench.ads")));
    for (var line : ads.subList(1, ads.size())) campaigns.put(line.split(",")[0], line.split(",")[1]);

    return records
        .process(progress.sender(this::campaignView))
        .selectKey((campaign, nothing) -> campaign) // has it repartitioned
        .groupByKey(Grouped.with(Serdes.String(), Serdes.ByteArray()))
        .windowedBy(WINDOWS)
        .aggregate(
            () -> 0L,
            (campaign, nothing, views) -> {
              progress.receive();
              return views + 1;
            },
            Materialized.with(Serdes.String(), Serdes.Long()))
        .toStream()
        .map(Ysb::row);
  }

  private Record<String, byte[]> campaignView(Record<byte[], byte[]> record) {
    var event = Json.read(record.value(), new Event());
    var campaign = "view".equals(event.type) ? campaigns.get(event.ad) : null;
    return campaign == null ? null : new Record<>(campaign, NOTHING, event.time);
  }

  private static KeyValue<String, byte[]> row(Windowed<String> campaign, long views) {
    return KeyValue.pair(
        campaign.key(),
        Json.write(
            row -> {
              row.writeStringField("window_start", campaign.window().startTime().toString());
              row.writeStringField("campaign_id", campaign.key());
              row.writeNumberField("views", views);
            }));
  }

  private static final class Event implements Json.Reader {
    String ad, type;
    long time;

    @Override
    public void field(String name, JsonParser value) throws IOException {
      switch (name) {
        case "ad_id" -> ad = value.getText();
        case "event_type" -> type = value.getText();
        case "event_time" -> time = value.getLongValue();
        default -> {}
      }
    }
  }
}

import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.api.Record;

final class Totals implements Peer.Job {
  @Override
  public KStream<String, byte[]> declare(KStream<byte[], byte[]> records, Progress progress, Properties settings) {
    return records
        .process(progress.sender(Totals::userAmount))
        .selectKey((user, amount) -> user) // has it repartitioned
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Long()))
        .aggregate(
            () -> new Total(0, 0, 0),
            (user, amount, total) -> {
              progress.receive();
              return new Total(total.orders + 1, total.spent + amount, Math.max(total.largest, amount));
            },
            Materialized.with(Serdes.String(), Total.SERDE))
        .toStream()
        .mapValues(Totals::row);
  }

  private static Record<String, Long> userAmount(Record<byte[], byte[]> record) {
    var order = Json.read(record.value(), new Order());
    return new Record<>(order.user, order.amount, record.timestamp());
  }

  private static byte[] row(String user, Total total) {
    return Json.write(
        row -> {
          row.writeStringField("user_id", user);
          row.writeNumberField("orders", total.orders);
          row.writeNumberField("spent", total.spent);
          row.writeNumberField("largest", total.largest);
        });
  }

  private static final class Order implements Json.Reader {
    String user;
    long amount;

    @Override
    public void field(String name, JsonParser value) throws IOException {
      switch (name) {
        case "user_id" -> user = value.getText();
        case "amount" -> amount = value.getLongValue();
        default -> {}
      }
    }
  }

  private record Total(long orders, long spent, long largest) {
    static final Serde<Total> SERDE =
        Serdes.serdeFrom(
            (topic, t) -> t == null ? null : ByteBuffer.allocate(24).putLong(t.orders).putLong(t.spent).putLong(t.largest).array(),
            (topic, bytes) -> {
              if (bytes == null) return null;
              var fields = ByteBuffer.wrap(bytes);
              return new Total(fields.getLong(), fields.getLong(), fields.getLong());
            });
  }
}

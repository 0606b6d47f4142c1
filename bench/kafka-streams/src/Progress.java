import java.time.Duration;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;

/** Finds the end of a job with one repartition, since Kafka Streams knows no end of input. */
final class Progress {
  private final long records;
  private final LongAdder read = new LongAdder(), sent = new LongAdder(), received = new LongAdder();

  Progress(long records) {
    this.records = records;
  }

  /**
   * The step before the repartition, which gives null for a record to drop. What it sends is seen
   * only once it is committed, so at the end of the input it commits without waiting.
   */
  <V> ProcessorSupplier<byte[], byte[], String, V> sender(Function<Record<byte[], byte[]>, Record<String, V>> step) {
    return () ->
        new ContextualProcessor<>() {
          private boolean committed;

          @Override
          public void init(ProcessorContext<String, V> context) {
            super.init(context);
            context.schedule(Duration.ofMillis(50), PunctuationType.WALL_CLOCK_TIME, now -> commitAtEnd());
          }

          private void commitAtEnd() {
            if (committed || read.sum() < records) return;
            context().commit();
            committed = true;
          }

          @Override
          public void process(Record<byte[], byte[]> record) {
            var next = step.apply(record);
            if (next != null) {
              sent.increment();
              context().forward(next);
            }
            read.increment();
          }
        };
  }

  /** Is called for each record after the repartition. */
  void receive() {
    received.increment();
  }

  boolean finished() {
    return read.sum() >= records && received.sum() >= sent.sum();
  }
}

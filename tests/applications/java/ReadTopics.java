import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.zip.CRC32;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Reads many topics to their ends, as tests/differential/readers.py describes. */
public class ReadTopics {
    static final Duration PATIENCE = Duration.ofSeconds(60);

    public static void main(String[] arguments) {
        var offsets = new HashMap<TopicPartition, Long>();
        var times = new HashMap<TopicPartition, Long>();
        for (var query : Arrays.copyOfRange(arguments, 3, arguments.length)) {
            var fields = query.split(":");
            var partition = new TopicPartition(fields[0], 0);
            offsets.put(partition, Long.parseLong(fields[1]));
            times.put(partition, Long.parseLong(fields[2]));
        }
        var settings = Map.<String, Object>of(
                "bootstrap.servers", arguments[0],
                "isolation.level", arguments[1],
                "max.partition.fetch.bytes", arguments[2],
                "fetch.max.wait.ms", 10,
                "auto.offset.reset", "none");
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.assign(offsets.keySet());
            offsets.forEach(consumer::seek);
            var starts = consumer.beginningOffsets(offsets.keySet());
            var ends = consumer.endOffsets(offsets.keySet());
            consumer.offsetsForTimes(times).forEach((partition, found) -> System.out.printf(
                    "%s offsets %d %d %d%n", partition.topic(), starts.get(partition),
                    ends.get(partition), found == null ? -1 : found.offset()));

            var unfinished = new HashSet<>(offsets.keySet());
            var deadline = Instant.now().plus(PATIENCE);
            while (!unfinished.isEmpty() && Instant.now().isBefore(deadline)) {
                consumer.poll(Clients.POLL).forEach(ReadTopics::print);
                if (unfinished.removeIf(each -> consumer.position(each) >= ends.get(each))) {
                    deadline = Instant.now().plus(PATIENCE);
                }
            }
            unfinished.forEach(each -> System.out.println(each.topic() + " failed to reach the end"));
        }
    }

    static void print(ConsumerRecord<byte[], byte[]> record) {
        var headers = new ArrayList<String>();
        for (var header : record.headers()) {
            headers.add(digest(header.key().getBytes(UTF_8)) + "=" + digest(header.value()));
        }
        System.out.println(record.topic() + " record " + record.offset() + " " + record.timestamp()
                + " " + record.timestampType() + " " + digest(record.key()) + " "
                + digest(record.value()) + " " + headers);
    }

    static String digest(byte[] data) {
        if (data == null) {
            return "null";
        }
        var checksum = new CRC32();
        checksum.update(data);
        return data.length + ":" + Long.toHexString(checksum.getValue());
    }
}

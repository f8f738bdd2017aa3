import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.kafka.core.*;
import org.springframework.kafka.listener.*;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Arguments: "recoverer" or "forwarder", the servers, and the source topic. Each line of input is a
 * prefix for one run, and the line after it ends that run. So one JVM, kept warm, serves them all.
 */
public class Peers {
    record Run(String servers, String source, String prefix) {
        String output() {
            return prefix + "dead-letter";
        }

        /** A listener that always fails, so that each record is dead-lettered at once. */
        KafkaMessageListenerContainer<byte[], byte[]> recoverer() {
            var recoverer = new DeadLetterPublishingRecoverer(
                new KafkaTemplate<>(producers(Map.of("linger.ms", 0))),
                (record, error) -> new TopicPartition(output(), -1));
            var handler = new DefaultErrorHandler(recoverer, new FixedBackOff(0, 0));
            handler.setSeekAfterError(false);
            var container = container(listening((MessageListener<byte[], byte[]>) record -> {
                throw new IllegalStateException("the step failed");
            }));
            container.setCommonErrorHandler(handler);
            return container;
        }

        /** A batch listener that forwards each batch, and its offsets, in one transaction. */
        KafkaMessageListenerContainer<byte[], byte[]> forwarder() {
            var producers = producers(Map.of("batch.size", 512 * 1024, "retry.backoff.ms", 10));
            producers.setTransactionIdPrefix(prefix);
            var template = new KafkaTemplate<>(producers);
            var properties = listening((BatchMessageListener<byte[], byte[]>) records ->
                records.forEach(record -> template.send(output(), record.key(), record.value())));
            properties.setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));
            return container(properties);
        }

        DefaultKafkaProducerFactory<byte[], byte[]> producers(Map<String, Object> tuning) {
            var settings = new HashMap<>(tuning);
            settings.putAll(Map.of("bootstrap.servers", servers, "acks", "all"));
            return new DefaultKafkaProducerFactory<>(
                settings, new ByteArraySerializer(), new ByteArraySerializer());
        }

        ContainerProperties listening(Object listener) {
            var properties = new ContainerProperties(source);
            properties.setGroupId(prefix);
            properties.setMessageListener(listener);
            return properties;
        }

        KafkaMessageListenerContainer<byte[], byte[]> container(ContainerProperties properties) {
            Map<String, Object> settings = Map.of(
                "bootstrap.servers", servers, "auto.offset.reset", "earliest",
                "isolation.level", "read_committed", "max.poll.records", 2000);
            var consumers = new DefaultKafkaConsumerFactory<>(
                settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
            return new KafkaMessageListenerContainer<>(consumers, properties);
        }
    }

    public static void main(String[] arguments) throws Exception {
        java.util.logging.LogManager.getLogManager().reset();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String prefix; (prefix = input.readLine()) != null; ) {
            var run = new Run(arguments[1], arguments[2], prefix);
            var container = arguments[0].equals("recoverer") ? run.recoverer() : run.forwarder();
            System.out.println("starting");
            container.start();
            input.readLine();
            container.stop();
        }
        System.exit(0);
    }
}

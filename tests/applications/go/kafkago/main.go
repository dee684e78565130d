// Command kafkago drives segmentio/kafka-go. Its arguments: brokers, then a command.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	. "ottla.io/tests/applications/commands"
)

var ctx = context.Background()

var errNoProducerID = errors.New("kafka-go writes no producer id: no idempotence, no transactions")

type library struct {
	brokers []string
	admin   *kafka.Client
}

func main() {
	brokers := strings.Split(os.Args[1], ",")
	Run(library{brokers, &kafka.Client{Addr: kafka.TCP(brokers...)}}, os.Args[2:])
}

func (l library) Produce(topic string, idempotent bool, messages []Message) {
	if idempotent {
		Check(errNoProducerID)
	}
	writer := kafka.Writer{
		Addr:         l.admin.Addr,
		Topic:        topic,
		Balancer:     &kafka.Hash{},
		RequiredAcks: kafka.RequireAll,
		BatchTimeout: 10 * time.Millisecond,
	}
	Check(writer.Compression.UnmarshalText([]byte(messages[0].Codec)))
	var records []kafka.Message
	for _, message := range messages {
		records = append(records, kafka.Message{
			Key:     []byte(message.Key),
			Value:   []byte(message.Value),
			Headers: []kafka.Header{{Key: "codec", Value: []byte(message.Codec)}},
		})
	}
	Check(writer.WriteMessages(ctx, records...))
	Check(writer.Close())
}

// isMarker is needed because kafka-go hands out the end of a transaction as if it were a record.
func isMarker(record kafka.Message) bool {
	key := string(record.Key)
	return (key == "\x00\x00\x00\x00" || key == "\x00\x00\x00\x01") && len(record.Value) == 6
}

func (l library) Consume(topics []string, group string, count int, fetchBytes int32) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:               l.brokers,
		GroupID:               group,
		GroupTopics:           topics,
		IsolationLevel:        kafka.ReadCommitted,
		MaxBytes:              int(fetchBytes),
		MaxWait:               time.Second,
		HeartbeatInterval:     Heartbeat,
		JoinGroupBackoff:      Heartbeat,
		WatchPartitionChanges: true,
		MaxAttempts:           300, // By default it gives up on a loading coordinator.
		ErrorLogger:           log.Default(),
	})
	var read []kafka.Message
	for len(read) < count {
		record := Must(reader.FetchMessage(ctx))
		if isMarker(record) {
			continue
		}
		message := Message{Key: string(record.Key), Value: string(record.Value)}
		for _, header := range record.Headers {
			message.Codec = string(header.Value)
		}
		message.Print()
		read = append(read, record)
	}
	Check(reader.CommitMessages(ctx, read...))
	Check(reader.Close())
}

func (library) Copy(string, string, string, []string) { Check(errNoProducerID) }

func (library) Fence(string) error { return errNoProducerID }

func (l library) Create(topic string, partitions int32, retentionMs string) {
	request := kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic:             topic,
		NumPartitions:     int(partitions),
		ReplicationFactor: 3,
		ConfigEntries:     []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: retentionMs}},
	}}}
	Check(Must(l.admin.CreateTopics(ctx, &request)).Errors[topic])
}

func (l library) Describe(topic string) (int, int) {
	found := Must(l.admin.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})).Topics[0]
	Check(found.Error)
	return len(found.Partitions), len(found.Partitions[0].Replicas)
}

func (l library) Grow(topic string, partitions int32) {
	request := kafka.CreatePartitionsRequest{
		Topics: []kafka.TopicPartitionsConfig{{Name: topic, Count: partitions}},
	}
	Check(Must(l.admin.CreatePartitions(ctx, &request)).Errors[topic])
}

func (l library) SetRetention(topic, retentionMs string) {
	request := kafka.IncrementalAlterConfigsRequest{
		Resources: []kafka.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafka.ResourceTypeTopic,
			ResourceName: topic,
			Configs: []kafka.IncrementalAlterConfigsRequestConfig{
				{Name: "retention.ms", Value: retentionMs, ConfigOperation: kafka.ConfigOperationSet},
			},
		}},
	}
	Check(Must(l.admin.IncrementalAlterConfigs(ctx, &request)).Resources[0].Error)
}

func (l library) Retention(topic string) string {
	request := kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic,
		ResourceName: topic,
		ConfigNames:  []string{"retention.ms"},
	}}}
	found := Must(l.admin.DescribeConfigs(ctx, &request)).Resources[0]
	Check(found.Error)
	return found.ConfigEntries[0].ConfigValue
}

func (l library) Delete(topic string) {
	request := kafka.DeleteTopicsRequest{Topics: []string{topic}}
	Check(Must(l.admin.DeleteTopics(ctx, &request)).Errors[topic])
}

func (l library) Position(group, topic string) int64 {
	request := kafka.OffsetFetchRequest{GroupID: group, Topics: map[string][]int{topic: {0}}}
	found := Must(l.admin.OffsetFetch(ctx, &request))
	Check(found.Error)
	return found.Topics[topic][0].CommittedOffset
}

func (l library) DeleteGroup(group string) {
	request := kafka.DeleteGroupsRequest{GroupIDs: []string{group}}
	Check(Must(l.admin.DeleteGroups(ctx, &request)).Errors[group])
}

// Command kafkagotopics reads many topics to their ends with kafka-go, as
// tests/differential/readers.py describes.
//
// It fetches as kafka.Reader does, but on its own goroutine, so that a panic ends one topic only.
package main

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	. "ottla.io/tests/applications/commands"
)

var output = bufio.NewWriter(os.Stdout)

func main() {
	defer output.Flush()
	config := kafka.ReadBatchConfig{MaxBytes: int(Number(os.Args[3])), MaxWait: time.Millisecond}
	if os.Args[2] == "read_committed" {
		config.IsolationLevel = kafka.ReadCommitted
	}
	for _, query := range os.Args[4:] {
		fields := strings.Split(query, ":")
		timeMs := Must(strconv.ParseInt(fields[2], 10, 64))
		readTopic(fields[0], int64(Number(fields[1])), timeMs, config)
	}
}

func readTopic(topic string, offset, timeMs int64, config kafka.ReadBatchConfig) {
	conn := Must(kafka.DialLeader(context.Background(), "tcp", os.Args[1], topic, 0))
	defer conn.Close()
	Check(conn.SetDeadline(time.Now().Add(time.Minute)))
	end := listOffset(topic, kafka.LastOffset, config.IsolationLevel).LastOffset
	byTime := int64(-1)
	for found := range listOffset(topic, timeMs, config.IsolationLevel).Offsets {
		byTime = found
	}
	fmt.Fprintln(output, topic, "offsets", Must(conn.ReadFirstOffset()), end, byTime)

	defer func() {
		if reason := recover(); reason != nil {
			fmt.Fprintln(output, topic, "failed", reason)
		}
	}()
	Must(conn.Seek(offset, kafka.SeekAbsolute|kafka.SeekDontCheck))
	for offset < end {
		batch := conn.ReadBatchWith(config)
		for record, err := batch.ReadMessage(); err == nil; record, err = batch.ReadMessage() {
			printRecord(record)
		}
		if err := batch.Close(); err != nil {
			panic(err)
		}
		next, _ := conn.Offset()
		if next <= offset {
			panic(fmt.Sprintf("by going from offset %d to %d", offset, next))
		}
		offset = next
	}
}

// listOffset uses kafka.Client, because kafka.Conn looks up offsets at no isolation level.
func listOffset(topic string, timeMs int64, isolation kafka.IsolationLevel) kafka.PartitionOffsets {
	client := kafka.Client{Addr: kafka.TCP(os.Args[1])}
	found := Must(client.ListOffsets(context.Background(), &kafka.ListOffsetsRequest{
		Topics:         map[string][]kafka.OffsetRequest{topic: {{Timestamp: timeMs}}},
		IsolationLevel: isolation,
	})).Topics[topic][0]
	Check(found.Error)
	return found
}

func printRecord(record kafka.Message) {
	var headers []string
	for _, header := range record.Headers {
		headers = append(headers, digest([]byte(header.Key))+"="+digest(header.Value))
	}
	fmt.Fprintln(output, record.Topic, "record", record.Offset, max(record.Time.UnixMilli(), -1),
		"unknown", digest(record.Key), digest(record.Value), headers)
}

func digest(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%d:%x", len(data), crc32.ChecksumIEEE(data))
}

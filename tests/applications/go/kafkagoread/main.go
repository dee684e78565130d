// Command kafkagoread prints the records that kafka-go reads from partition 0 of a topic, up to a
// last one. Its arguments: brokers, topic, first offset, isolation level, fetch size, last offset.
//
// A line has the offset, the time in milliseconds, the key and the value, with tabs between them.
// Bytes are in hexadecimal. kafka-go tells no null from an empty value, and no time below 1 from
// none (-1). At either isolation level it hands out transaction markers and aborted records too.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	. "ottla.io/tests/applications/commands"
)

func main() {
	isolation := kafka.ReadUncommitted
	if os.Args[4] == "read_committed" {
		isolation = kafka.ReadCommitted
	}
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:        strings.Split(os.Args[1], ","),
		Topic:          os.Args[2],
		IsolationLevel: isolation,
		MaxBytes:       int(Number(os.Args[5])),
		ReadBackoffMin: time.Millisecond,
		ErrorLogger:    log.Default(),
	})
	Check(reader.SetOffset(int64(Number(os.Args[3]))))

	// The reader is left open, because closing it would wait for a fetch at the log's end.
	for read, last := int64(-1), int64(Number(os.Args[6])); read < last; {
		record := Must(reader.ReadMessage(context.Background()))
		read = record.Offset
		timeMs := max(record.Time.UnixMilli(), -1)
		fmt.Printf("%d\t%d\t%x\t%x\n", read, timeMs, record.Key, record.Value)
	}
}

// Command readtoend prints the offsets that franz-go reads from partition 0 of a topic, up to a
// last one. Its arguments: brokers, topic, first offset, isolation level, fetch size, last offset.
package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	. "ottla.io/tests/applications/commands"
)

func main() {
	isolation := kgo.ReadUncommitted()
	if os.Args[4] == "read_committed" {
		isolation = kgo.ReadCommitted()
	}
	start := kgo.NewOffset().At(int64(Number(os.Args[3])))
	client := Must(kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{os.Args[2]: {0: start}}),
		kgo.FetchIsolationLevel(isolation),
		kgo.FetchMaxPartitionBytes(Number(os.Args[5])),
	))
	defer client.Close()

	for read, last := int64(-1), int64(Number(os.Args[6])); read < last; {
		fetches := client.PollFetches(context.Background())
		Check(fetches.Err())
		for _, record := range fetches.Records() {
			read = record.Offset
			fmt.Println(read)
		}
	}
}

// Package commands is the command line that tests/clients/programs.py describes.
package commands

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"
)

// Heartbeat is short, so that a member soon hears of a rebalance.
const Heartbeat = 200 * time.Millisecond

// Message is a line of input or output. Its codec also travels as a header.
type Message struct{ Codec, Key, Value string }

func (message Message) Print() {
	fmt.Printf("%s\t%s\t%s\n", message.Codec, message.Key, message.Value)
}

// Client is one library. Its methods end the program when they fail.
type Client interface {
	Produce(topic string, idempotent bool, messages []Message)
	Consume(topics []string, group string, count int, fetchBytes int32)
	Copy(source, target, group string, endings []string)
	Fence(topic string) error
	Create(topic string, partitions int32, retentionMs string)
	Describe(topic string) (partitions, replicas int)
	Grow(topic string, partitions int32)
	SetRetention(topic, retentionMs string)
	Retention(topic string) string
	Delete(topic string)
	Position(group, topic string) int64
	DeleteGroup(group string)
}

func Run(client Client, words []string) {
	switch command, arguments := words[0], words[1:]; command {
	case "produce":
		for _, messages := range inputByCodec() {
			client.Produce(arguments[0], arguments[1] == "idempotent", messages)
		}
	case "consume":
		topics := strings.Split(arguments[0], ",")
		client.Consume(topics, arguments[1], int(Number(arguments[2])), Number(arguments[3]))
	case "copy":
		client.Copy(arguments[0], arguments[1], arguments[2], arguments[3:])
	case "fence":
		fmt.Println(client.Fence(arguments[0]))
	case "create":
		client.Create(arguments[0], Number(arguments[1]), arguments[2])
	case "describe":
		fmt.Println(client.Describe(arguments[0]))
	case "grow":
		client.Grow(arguments[0], Number(arguments[1]))
	case "set-retention":
		client.SetRetention(arguments[0], arguments[1])
	case "retention":
		fmt.Println(client.Retention(arguments[0]))
	case "delete":
		client.Delete(arguments[0])
	case "position":
		fmt.Println(client.Position(arguments[0], arguments[1]))
	case "delete-group":
		client.DeleteGroup(arguments[0])
	default:
		log.Fatalf("unknown command %q", command)
	}
}

func Check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Must[T any](value T, err error) T {
	Check(err)
	return value
}

func Number(text string) int32 {
	return int32(Must(strconv.ParseInt(text, 10, 32)))
}

func inputByCodec() (runs [][]Message) {
	codec := ""
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fields := strings.Split(lines.Text(), "\t")
		if fields[0] != codec {
			codec, runs = fields[0], append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], Message{codec, fields[1], fields[2]})
	}
	return runs
}

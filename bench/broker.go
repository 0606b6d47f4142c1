package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// serveKafka starts Apache Kafka on loopback.
func serveKafka(ctx context.Context, root string) (brokers string, stop func(), err error) {
	cmd := exec.Command(filepath.Join(root, "integration", "kafka.sh"), "serve", "0")
	cmd.Env = append([]string{"STREAMD_KAFKA_HEAP=1g"}, os.Environ()...)
	// Its own process group keeps Ctrl-C from stopping the broker before the topics have been removed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	interrupt := func() { _ = cmd.Process.Signal(syscall.SIGTERM) } // fails only if it has ended
	defer context.AfterFunc(ctx, interrupt)()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if _, brokers, ready := strings.Cut(lines.Text(), "STREAMD_TEST_BROKERS="); ready {
			return brokers, func() {
				interrupt()
				_ = cmd.Wait() // reports the signal
			}, nil
		}
		log.Print(lines.Text())
	}
	return "", nil, fmt.Errorf("starting Apache Kafka: %w", cmd.Wait())
}

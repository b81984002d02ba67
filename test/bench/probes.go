package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"
)

const (
	adminPortOffset = 4
	messagesCounter = "trestle_peer_messages_total"
)

// usage has the CPU seconds of all nodes, and the bytes of memory of the largest.
type usage struct {
	cpu, rss, peakRSS float64
	cpuByNode         []float64
}

// usage needs Linux. It fails if a node has died, even though "trestle dev" starts another.
func (s *server) usage() (u usage, err error) {
	for _, pid := range s.nodes {
		p, err := procfs.NewProc(pid)
		if err != nil {
			return u, fmt.Errorf("look at a node's process: %w", err)
		}
		stat, statErr := p.Stat()
		status, statusErr := p.NewStatus()
		if err := errors.Join(statErr, statusErr); err != nil {
			return u, err
		}
		u = usage{u.cpu + stat.CPUTime(), max(u.rss, float64(status.VmRSS)), max(u.peakRSS, float64(status.VmHWM)), append(u.cpuByNode, stat.CPUTime())}
	}
	return u, nil
}

// cost is what all nodes spent in some seconds.
type cost struct{ seconds, cpu, busiestCPU, messages float64 }

// costOf leaves the cost of serving /metrics out of the CPU time.
func (s *server) costOf(ctx context.Context, work func() error) (cost, error) {
	messagesBefore, messagesErr := s.messages(ctx)
	before, usageErr := s.usage()
	if err := errors.Join(messagesErr, usageErr); err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return cost{}, err
	}
	seconds := time.Since(start).Seconds()
	after, usageErr := s.usage()
	messagesAfter, messagesErr := s.messages(ctx)
	var busiest float64
	for node, cpu := range after.cpuByNode {
		busiest = max(busiest, cpu-before.cpuByNode[node])
	}
	return cost{seconds, after.cpu - before.cpu, busiest, messagesAfter - messagesBefore}, errors.Join(messagesErr, usageErr)
}

func (s *server) messages(ctx context.Context) (total float64, err error) {
	for node := range s.nodes {
		count, err := readCounter(ctx, "http://"+s.address(node*portStep+adminPortOffset)+"/metrics", messagesCounter)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

// readCounter sums a Prometheus counter, or a gauge, over its labels.
func readCounter(ctx context.Context, url, name string) (sum float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s answers %s", url, response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", url, err)
	}
	if families[name] == nil {
		return 0, fmt.Errorf("%s has no %s", url, name)
	}
	for _, metric := range families[name].GetMetric() {
		sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue() + metric.GetUntyped().GetValue()
	}
	return sum, nil
}

// largestLog returns the bytes in the largest of the nodes' Raft log folders.
func (s *server) largestLog() (largest float64, err error) {
	for node := range s.nodes {
		size, folder := 0.0, filepath.Join(s.trestleData(), fmt.Sprint("node", node+1), "store", "log")
		files, err := os.ReadDir(folder)
		if err != nil {
			return 0, err
		}
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				size += float64(info.Size())
			} else if !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
		}
		largest = max(largest, size)
	}
	return largest, nil
}

// operate runs an operator's command on a "trestle dev", and returns what it prints.
func (l *lab) operate(ctx context.Context, s *server, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, l.trestle, append(args, "--join", s.address(0))...)
	var complaint strings.Builder
	// With no secret of another cluster's, the command finds that of "trestle dev".
	cmd.Env, cmd.Stderr = append(os.Environ(), "TRESTLE_CLUSTER_SECRET=", "TRESTLE_CLUSTER_SECRET_FILE="), &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, &complaint)
	}
	return output, nil
}

// rangeSizes returns the bytes in each range, in the order of their keys.
func (l *lab) rangeSizes(ctx context.Context, s *server) (sizes []float64, err error) {
	output, err := l.operate(ctx, s, "cluster", "ranges", "--json")
	if err != nil {
		return nil, err
	}
	var ranges []struct {
		Size float64 `json:"size_bytes"`
	}
	err = json.Unmarshal(output, &ranges)
	for _, r := range ranges {
		sizes = append(sizes, r.Size)
	}
	return sizes, err
}

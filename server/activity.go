package server

import (
	"runtime"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/activity"
)

// Release describes this build to the console. A program sets it before it starts any node.
var Release string

func (n *Node) openActivity() error {
	n.activityFile = n.dir.ActivityFile()
	n.activity = activity.NewLog(&clusterpb.Process{
		Node:       &clusterpb.Node{Id: n.dir.Node(), Name: n.cfg.Name, Address: n.address(), Zone: n.cfg.Zone},
		RouterOnly: n.cfg.RouterOnly, Release: Release, Started: int64(entity.TicksOf(time.Now())),
		Cores: uint32(runtime.GOMAXPROCS(0)), MemoryBudgetBytes: uint64(n.cfg.budget()),
	}, n.activityFile.Read())
	return nil
}

// keepActivity comes last, since a node that fails to start must leave its directory as it was.
func (n *Node) keepActivity() {
	watcher := &activity.Watcher{Log: n.activity, Cluster: clusterView{n}, Catalog: n.router.Catalog(), Held: n.replicas.Ranges, Read: n.read}
	saver := &activity.Saver{Log: n.activity, File: n.activityFile, Logger: n.cfg.Logger}
	n.background.Go(func() { watcher.Run(n.ctx) })
	n.background.Go(func() { saver.Run(n.ctx) })
}

func (n *Node) read() activity.Reading {
	reading := activity.Reading{Waiting: n.router.Waiting(), ClockError: n.replicas.ClockError()}
	if traffic, err := n.recorder.Traffic(); err == nil {
		reading.Traffic = traffic
	}
	reading.DiskBytes, reading.DiskFreeBytes, reading.DiskStalled = n.replicas.Disk()
	return reading
}

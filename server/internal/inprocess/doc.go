// Package inprocess tests replication with whole clusters inside one process. The nodes are real, but
// their disks can lose power and their network can lose chosen messages, which real processes can't arrange.
package inprocess

package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"trestle/proto/clusterpb"
)

// To Raft, a server's id is its replica id and its address is its node's id.
// Node ids are resolved when a connection is made, so a node may change its address.

func serverID(replica uint64) raft.ServerID { return raft.ServerID(strconv.FormatUint(replica, 10)) }

func memberAt(id raft.ServerID, address raft.ServerAddress) *clusterpb.Member {
	replica, err := strconv.ParseUint(string(id), 10, 64)
	if err != nil {
		panic(fmt.Sprintf("raft server id %q is not a replica id", id))
	}
	return &clusterpb.Member{Node: string(address), Replica: replica}
}

func headerOf(member *clusterpb.Member) raft.RPCHeader {
	return raft.RPCHeader{
		ProtocolVersion: raft.ProtocolVersionMax,
		ID:              []byte(serverID(member.GetReplica())),
		Addr:            []byte(member.GetNode()),
	}
}

func configurationOf(members []*clusterpb.Member) raft.Configuration {
	var configuration raft.Configuration
	for _, member := range members {
		server := raft.Server{Suffrage: raft.Nonvoter, ID: serverID(member.Replica), Address: raft.ServerAddress(member.Node)}
		if member.Voter {
			server.Suffrage = raft.Voter
		}
		configuration.Servers = append(configuration.Servers, server)
	}
	return configuration
}

func membersOf(configuration raft.Configuration) []*clusterpb.Member {
	members := make([]*clusterpb.Member, len(configuration.Servers))
	for i, server := range configuration.Servers {
		members[i] = memberAt(server.ID, server.Address)
		members[i].Voter = server.Suffrage == raft.Voter
	}
	return members
}

// Members returns the newest configuration in the replica's log, which may not be committed yet.
func (g *Group) Members() []*clusterpb.Member {
	return membersOf(g.raft.GetConfiguration().Configuration())
}

func (g *Group) voters() []*clusterpb.Member {
	var voters []*clusterpb.Member
	for _, member := range g.Members() {
		if member.Voter {
			voters = append(voters, member)
		}
	}
	return voters
}

// others returns the members but this replica.
func (g *Group) others() []*clusterpb.Member {
	return slices.DeleteFunc(g.Members(), func(member *clusterpb.Member) bool { return member.Replica == g.cfg.Self.Replica })
}

func (g *Group) memberOn(node string) *clusterpb.Member {
	return (&clusterpb.RangeDescriptor{Members: g.Members()}).MemberOn(node)
}

// changeTimeout is for Raft to take a change, which it won't while another is under way.
const changeTimeout = time.Second

var errNoMajorityAfter = errors.New("too few of the voters that the change would leave have answered")

// ChangeMembers makes one change to the group's configuration, and returns once it is applied here.
func (g *Group) ChangeMembers(ctx context.Context, req *clusterpb.ChangeMembersRequest) error {
	id, address := serverID(req.Member.Replica), raft.ServerAddress(req.Member.Node)
	if err := g.checkMajorityAfter(ctx, req); err != nil {
		return err
	}
	var future raft.IndexFuture
	switch {
	case req.IfLost && g.followerReport(req.Member).CaughtUp:
		return fmt.Errorf("replica %d is back", req.Member.Replica)
	case req.Remove:
		future = g.raft.RemoveServer(id, req.MembersIndex, changeTimeout)
	case req.Member.Voter:
		future = g.raft.AddVoter(id, address, req.MembersIndex, changeTimeout)
	default:
		future = g.raft.AddNonvoter(id, address, req.MembersIndex, changeTimeout)
	}
	err := g.wait(ctx, future)
	if g.checkWedged(err); req.Remove {
		// From this the replica that has gone learns to ask whether it is still led.
		g.cfg.Transport.epoch.Add(1)
	}
	g.alert()
	return err
}

// checkMajorityAfter asks the voters that a change would leave. A change holds as soon as it is in the log,
// so unless most of them answer, the range might then need one that never returns.
func (g *Group) checkMajorityAfter(ctx context.Context, req *clusterpb.ChangeMembersRequest) error {
	if !g.IsLeader() {
		return ErrNotLeader
	}
	voters := slices.DeleteFunc(g.voters(), func(voter *clusterpb.Member) bool { return voter.Replica == req.Member.Replica })
	if req.Member.Voter && !req.Remove {
		voters = append(voters, req.Member)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, confirmed := g.majorityWithin(ctx, g.Term(), voters, 0); !confirmed {
		return errNoMajorityAfter
	}
	return nil
}

// Announce commits an empty entry. That has the followers apply the earlier ones now, rather than after commitPushDelay.
func (g *Group) Announce(ctx context.Context) error {
	_, err := g.commit(ctx, nil)
	return err
}

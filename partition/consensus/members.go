package consensus

import (
	"fmt"
	"strconv"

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

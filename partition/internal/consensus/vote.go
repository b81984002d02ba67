package consensus

import (
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
)

// The keys that Raft uses, and the one under which all three are stored.
const (
	keyCurrentTerm = "CurrentTerm"
	keyVotedTerm   = "LastVoteTerm"
	keyVotedFor    = "LastVoteCand"
	keyVote        = "vote"
)

// voteStore is Raft's stable store. Raft records a vote in two calls, its term and then its
// candidate. A crash between them would pair the new term with the old candidate, so the term
// is held back until the candidate comes.
type voteStore struct {
	storage Storage
	fail    func(error)

	vote        atomic.Pointer[clusterpb.Vote]
	pendingTerm uint64
}

// openVotes loads a replica's vote, and raises its term to that of its state if that is higher.
func openVotes(storage Storage, stateTerm uint64, fail func(error)) (*voteStore, error) {
	vote := new(clusterpb.Vote)
	data, err := storage.Vote()
	if err != nil {
		return nil, err
	}
	if err := proto.Unmarshal(data, vote); err != nil {
		return nil, err
	}
	// This need not be stored: the state is, and the next open would do the same.
	vote.CurrentTerm = max(vote.CurrentTerm, stateTerm)
	s := &voteStore{storage: storage, fail: fail}
	s.vote.Store(vote)
	return s, nil
}

func (s *voteStore) term() uint64 { return s.vote.Load().CurrentTerm }

func (s *voteStore) update(change func(*clusterpb.Vote)) error {
	vote := proto.CloneOf(s.vote.Load())
	if change(vote); proto.Equal(vote, s.vote.Load()) {
		return nil
	}
	data, err := proto.Marshal(vote)
	if err == nil {
		err = s.storage.SetVote(data)
	}
	if err != nil {
		s.fail(fmt.Errorf("store vote: %w", err))
		return err
	}
	s.vote.Store(vote)
	return nil
}

func (s *voteStore) SetUint64(key []byte, term uint64) error {
	switch string(key) {
	case keyCurrentTerm:
		return s.update(func(vote *clusterpb.Vote) { vote.CurrentTerm = term })
	case keyVotedTerm:
		s.pendingTerm = term
		return nil
	}
	return unknownKey(key)
}

func (s *voteStore) Set(key, candidate []byte) error {
	if string(key) != keyVotedFor {
		return unknownKey(key)
	}
	return s.update(func(vote *clusterpb.Vote) { vote.VotedTerm, vote.VotedFor = s.pendingTerm, candidate })
}

func (s *voteStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyCurrentTerm:
		return s.term(), nil
	case keyVotedTerm:
		return s.vote.Load().VotedTerm, nil
	}
	return 0, unknownKey(key)
}

func (s *voteStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyVotedFor {
		return nil, unknownKey(key)
	}
	return s.vote.Load().VotedFor, nil
}

func unknownKey(key []byte) error { return fmt.Errorf("unknown stable store key %q", key) }

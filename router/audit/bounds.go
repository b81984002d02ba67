package audit

import "trestle/proto/clusterpb"

// So many records may be made in one window.
const (
	recordsForStrangers  = 20
	recordsForCredential = 100
	recordsForAccount    = 1000
	// This is for all the credentials that are known but refused, since those can name any account.
	recordsForRefused = 1000
)

// A transaction may name 100 tables, so a record counts once more for each so many bytes of their names.
const tableBytesPerRecord = 128

func (e Event) weight() int { return 1 + len(e.Table)/tableBytesPerRecord }

// class keeps requests that cost nothing to make from crowding out those that have read or written something.
type class uint8

const (
	stranger class = iota
	refused
	failed
	succeeded
)

// share is whose records are counted together. An empty field stands for any.
type share struct {
	class
	account, credential string
}

type bound struct {
	share
	records int
}

// boundsOf returns the widest first. No account's requests count against another's, or against operators' refusals.
func boundsOf(actor *Actor, event Event, result string) []bound {
	all := bound{share{class: failed, account: event.Account}, recordsForAccount}
	switch {
	case actor.Credential == "":
		return []bound{{share{class: stranger}, recordsForStrangers}}
	case event.Action == Authenticate:
		all = bound{share{class: refused}, recordsForRefused}
	case result == clusterpb.ResultOK:
		all.class = succeeded
	}
	return []bound{all, {share{all.class, event.Account, actor.Credential}, recordsForCredential}}
}

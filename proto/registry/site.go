package registry

import "trestle/proto/clusterpb"

// Stored returns the record that has the same name as another, or nil.
func (r *Registry) Stored(like *clusterpb.Record) *clusterpb.Record { return r.get(Name(like)) }

// Site returns nil for a cluster that has only ever been a primary.
func (r *Registry) Site() *clusterpb.Site { return r.get(siteName).GetSite() }

// Link returns a link, or nil.
func (r *Registry) Link(id string) *clusterpb.Link { return r.get(linkPrefix + id).GetLink() }

// Links returns the links, sorted by id.
func (r *Registry) Links() []*clusterpb.Link { return list(r, linkPrefix, (*clusterpb.Record).GetLink) }

// IncomingTables returns the tables of the copy that a standby is making.
func (r *Registry) IncomingTables() []*clusterpb.Table {
	return list(r, incomingPrefix, (*clusterpb.Record).GetIncomingTable)
}

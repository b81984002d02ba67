package clusterpb

// ReadOnly reports whether the cluster refuses its clients' writes and changes to the catalog. s may be nil.
func (s *Site) ReadOnly() bool { return s.GetMode() != Site_MODE_UNSPECIFIED }

// IsStandby reports whether the cluster's entities come from another's.
func (s *Site) IsStandby() bool { return s.GetCredential() != nil }

// IsCopying reports whether a standby is making a copy of its primary, or has to.
func (s *Site) IsCopying() bool { return s.IsStandby() && (s.Copy != nil || s.Pin == 0) }

// Promotable returns the moment of the primary that a promotion would give, or 0 if the first copy is not yet whole.
func (s *Site) Promotable() int64 {
	if s.GetRun() != nil && s.Copy == nil {
		return s.Position
	}
	return s.GetSynced()
}

// LastSync returns the moment up to which clients see every write of the primary's, or 0 if there is none.
func (s *Site) LastSync() int64 {
	if s.GetForeign() {
		return 0
	}
	return s.GetSynced()
}

// Record returns the record that holds it, or nil for nil.
func (s *Site) Record() *Record {
	if s == nil {
		return nil
	}
	return &Record{Kind: &Record_Site{Site: s}}
}

// Record returns the record that holds it, or nil for nil.
func (l *Link) Record() *Record {
	if l == nil {
		return nil
	}
	return &Record{Kind: &Record_Link{Link: l}}
}

// Later returns whichever of two roles replaces the other. Either may be nil.
func (r *Role) Later(other *Role) *Role {
	if other.GetTerm() > r.GetTerm() || other.GetTerm() == r.GetTerm() && !other.GetReadOnly() {
		return other
	}
	return r
}

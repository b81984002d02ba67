package table

import (
	"trestle/proto/entity"
	"trestle/proto/filter"
)

// A scan's work is counted in bytes read.
const (
	// workPerClockCheck is the work between calls of Scan.Late: about a tenth of a millisecond.
	workPerClockCheck = 128 << 10
	// stepWork is that of moving to a row or an index entry, and seekWork that of looking one up.
	stepWork = 128
	seekWork = 2 << 10
)

// spend counts work, and lets other scans run when enough has been done. It is false once the caller has gone.
func (r *reader) spend(work int) bool {
	if r.work += work; r.work >= workPerClockCheck && !r.abandoned {
		if r.sawLarge && r.OnLarge != nil {
			r.OnLarge()
		}
		r.work, r.late = 0, r.Late()
		r.abandoned = r.ctx.Err() != nil
	}
	return !r.abandoned
}

// meteredFilter charges a scan for each term that it evaluates, since one row against thousands of terms takes long.
type meteredFilter struct {
	*filter.Filter
	r   *reader
	row *entity.Row
}

func (f *meteredFilter) Match(row *entity.Row) bool {
	f.row = row
	return f.r.spend(len(f.r.Filter)) && f.Filter.Match(f)
}

// Lookup charges for the whole row, which bounds both the search for the property and any test of its value.
func (f *meteredFilter) Lookup(name string) (entity.Value, bool) {
	if !f.r.spend(len(f.row.Position) + len(f.row.Value)) {
		return entity.Value{}, false
	}
	return f.row.Lookup(name)
}

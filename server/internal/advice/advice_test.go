package advice

import (
	"testing"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

func TestALongListOfRangesIsCutShortAndABackupIsRoutine(t *testing.T) {
	status := &clusterpb.StatusResponse{LastBackup: 1}
	for id := range uint64(1000) {
		status.Ranges = append(status.Ranges, &clusterpb.RangeStatus{Range: &clusterpb.RangeDescriptor{Id: id}})
	}
	notes := On(status)
	must.Contain(t, notes[0].Text, "Ranges without a leader: 0 (catalog), 1, ", ", 19 and 980 more\n")
	must.Contain(t, notes[1].Text, "The last good backup")
	must.Equal(t, []bool{notes[0].Routine, notes[1].Routine}, []bool{false, true})
}

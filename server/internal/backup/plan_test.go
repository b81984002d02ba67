package backup

import (
	"fmt"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

func TestARestoreIntoAnOlderClusterSaysWhatItNeeds(t *testing.T) {
	b := &Backup{Manifest: Manifest{ClusterVersion: clusterpb.FourthVersion}}
	_, err := b.plan(RestoreOptions{}, &clusterpb.ReadCatalogResponse{Version: 3})
	must.Contain(t, fmt.Sprint(err), "needs cluster version 4", "trestle cluster upgrade")
}

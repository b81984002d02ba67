package backup

import (
	"fmt"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
)

func operatorsOf(catalog *clusterpb.ReadCatalogResponse) (operators []string) {
	for _, p := range catalog.Operators {
		kind := p.Kind.Label()
		if p.IsKey() {
			kind = "operator"
		}
		operators = append(operators, fmt.Sprintf("%s %q as %s", kind, p.Name, p.Role.Label()))
	}
	return operators
}

// noticeOperators names the roles that the backup's cluster had given, and that this one has not.
func (b *Backup) noticeOperators(catalog *clusterpb.ReadCatalogResponse, progress *Progress) {
	present := operatorsOf(catalog)
	if missing := slices.DeleteFunc(slices.Clone(b.Operators), func(o string) bool { return slices.Contains(present, o) }); len(missing) > 0 {
		progress.noticef(`A restore gives no role in the cluster. "trestle operator create" and "trestle grant create --cluster" can make these again: %s.`,
			strings.Join(missing, ", "))
	}
}

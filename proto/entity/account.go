package entity

import "regexp"

var accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)

// IsAccountName applies Azure's rule, which some of its SDKs rely on.
func IsAccountName(name string) bool { return accountName.MatchString(name) }

package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/operator"
)

// principalFlags say what a new key, grant or credential allows.
type principalFlags struct {
	role, expires string
	tables        []string
}

func (f *principalFlags) register(flags *pflag.FlagSet, roles string) {
	flags.StringVar(&f.role, "role", "", "`ROLE` to give: "+roles+" (required)")
	flags.StringVar(&f.expires, "expires", "", "`TIME` at which it ends: a date, a time such as 2030-01-01T00:00:00Z, or a duration from now such as 90d (default never)")
}

func (f *principalFlags) registerTables(flags *pflag.FlagSet) {
	// A slice flag would drop an empty value, and so turn an unset variable into every table.
	flags.StringArrayVar(&f.tables, "table", nil, "give the role only for the table `NAME`; may be repeated (default the whole account)")
}

func (f *principalFlags) principal(kind clusterpb.Principal_Kind, name string, roles []clusterpb.Principal_Role) (p *clusterpb.Principal, err error) {
	p = &clusterpb.Principal{Kind: kind, Name: name}
	for _, tables := range f.tables {
		p.Tables = append(p.Tables, strings.Split(tables, ",")...)
	}
	if p.Role, err = parseRole(f.role, roles); err != nil || f.expires == "" {
		return p, err
	}
	expires, err := parseMoment("--expires", f.expires)
	if err == nil && !expires.After(time.Now()) {
		err = fmt.Errorf("--expires is %s, which has passed", formatTime(expires))
	}
	p.Expires = int64(entity.TicksOf(expires))
	return p, err
}

func parseRole(text string, roles []clusterpb.Principal_Role) (clusterpb.Principal_Role, error) {
	if i := slices.IndexFunc(roles, func(r clusterpb.Principal_Role) bool { return r.Label() == text }); i >= 0 {
		return roles[i], nil
	}
	return 0, fmt.Errorf("--role must be %s", listRoles(roles))
}

func listRoles(roles []clusterpb.Principal_Role) string {
	var labels []string
	for _, role := range roles {
		labels = append(labels, role.Label())
	}
	return strings.Join(labels[:len(labels)-1], ", ") + " or " + labels[len(labels)-1]
}

// principalView has a Name for a key or a credential, and otherwise a Subject or a Group.
type principalView struct {
	Account  string    `json:"account,omitempty"`
	Name     string    `json:"name,omitempty"`
	Subject  string    `json:"subject,omitempty"`
	Group    string    `json:"group,omitempty"`
	Role     string    `json:"role"`
	Tables   []string  `json:"tables,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	Expires  time.Time `json:"expires,omitzero"`
	LastUsed time.Time `json:"last_used,omitzero"`
}

func viewPrincipal(account string, p *clusterpb.Principal, uses *clusterpb.KeyUses) principalView {
	v := principalView{Account: account, Role: p.Role.Label(), Tables: p.Tables, Created: timeIfSet(p.Created), Expires: timeIfSet(p.Expires)}
	switch p.Kind {
	case clusterpb.Principal_KIND_SUBJECT:
		v.Subject = p.Name
	case clusterpb.Principal_KIND_GROUP:
		v.Group = p.Name
	default:
		v.Name, v.LastUsed = p.Name, timeIfSet(uses.Last(p.Name))
	}
	return v
}

func timeIfSet(ticks int64) time.Time {
	if ticks == 0 {
		return time.Time{}
	}
	return entity.Ticks(ticks).Time()
}

func (v principalView) tables() string {
	if len(v.Tables) == 0 {
		return "(all)"
	}
	return strings.Join(v.Tables, ",")
}

func (v principalView) expiry() string {
	switch {
	case v.Expires.IsZero():
		return "never"
	case time.Now().Before(v.Expires):
		return formatTime(v.Expires)
	default:
		return formatTime(v.Expires) + " (expired)"
	}
}

func (v principalView) lastUse() string {
	if v.LastUsed.IsZero() {
		return ""
	}
	return formatTime(v.LastUsed)
}

// listPrincipals returns the keys or else the grants of an account, or for "" of the cluster. An account's own keys come first.
func listPrincipals(cmd *cobra.Command, c *operator.Client, account string, keys bool) ([]principalView, error) {
	resp, err := c.Principals(cmd.Context(), account)
	views := []principalView{}
	if keys && account != "" {
		for i := range 2 {
			own := &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: clusterpb.OwnKeyName(i), Role: clusterpb.Principal_ROLE_OWNER}
			views = append(views, viewPrincipal(account, own, resp.GetUses()))
		}
	}
	for _, p := range resp.GetPrincipals() {
		if keys == p.IsKey() {
			views = append(views, viewPrincipal(account, p, resp.Uses))
		}
	}
	return views, err
}

// revoke takes a description of p, and the command that lists its like.
func (o *clusterOptions) revoke(cmd *cobra.Command, c *operator.Client, account string, p *clusterpb.Principal, what, list string) error {
	revoked, err := c.Revoke(cmd.Context(), account, p)
	if errors.Is(err, operator.ErrNothingToRevoke) {
		return fmt.Errorf(`there is no %s: it may be revoked already, and "trestle %s" shows those that there are`, what, list)
	} else if err != nil {
		return err
	}
	var views []principalView
	for _, p := range revoked {
		views = append(views, viewPrincipal(account, p, nil))
	}
	if len(views) > 1 {
		return o.printf(cmd, map[string]any{"revoked": views}, "Revoked every %s.", what)
	}
	return o.printf(cmd, map[string]any{"revoked": views}, "Revoked the %s.", what)
}

package catalog

import (
	"fmt"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/test/must"
)

const (
	key, group     = clusterpb.Principal_KIND_KEY, clusterpb.Principal_KIND_GROUP
	reader, writer = clusterpb.Principal_ROLE_READER, clusterpb.Principal_ROLE_WRITER
)

func give(account string, kind clusterpb.Principal_Kind, name string, role clusterpb.Principal_Role, secret string) *clusterpb.Command {
	p := &clusterpb.Principal{Kind: kind, Name: name, Role: role, Secret: []byte(secret)}
	return &clusterpb.Command{Kind: &clusterpb.Command_SetPrincipal{SetPrincipal: &clusterpb.SetPrincipal{Account: account, Principal: p}}}
}

func revoke(account string, kind clusterpb.Principal_Kind, name string, role clusterpb.Principal_Role) *clusterpb.Command {
	cmd := give(account, kind, name, role, "")
	cmd.GetSetPrincipal().Remove = true
	return cmd
}

func (f *fixture) principals(account string) (all []string) {
	for _, p := range f.registry.Principals(account) {
		all = append(all, fmt.Sprint(p.Kind.Label(), " ", p.Name, " ", p.Role.Label()))
	}
	return all
}

func TestAKeyHasOneRoleAndAGroupSeveral(t *testing.T) {
	f := newFixture(t)
	f.apply("", give("one", group, "app", writer, ""))
	f.apply("", give("one", group, "app", reader, ""))
	f.apply("", give("one", group, "app", reader, ""))
	f.apply("", give("one", key, "app", reader, "first"))
	f.apply("", give("one", key, "app", reader, "first"))
	f.apply(errcode.KeyAlreadyExists, give("one", key, "app", writer, "second"))
	f.apply(errcode.AuthenticationFailed, give("three", key, "app", reader, "first"))
	must.Equal(t, f.principals("one"), []string{"key app reader", "group app reader", "group app writer"})
	must.Equal(t, append(f.principals("two"), f.principals("")...), nil)

	f.apply("", revoke("one", group, "app", writer))
	f.apply(errcode.ResourceNotFound, revoke("one", group, "app", writer))
	f.apply(errcode.ResourceNotFound, revoke("one", group, "ap", reader))
	must.Equal(t, f.principals("one"), []string{"key app reader", "group app reader"})
	f.apply("", revoke("one", group, "app", 0))
	must.Equal(t, f.principals("one"), []string{"key app reader"})
}

func TestKeysAndGrantsAreLimitedApart(t *testing.T) {
	f := newFixture(t)
	for i := range maxNamedKeys {
		f.apply("", give("one", key, fmt.Sprint("k", i), reader, fmt.Sprint("secret", i)))
	}
	f.apply(errcode.InvalidInput, give("one", key, "more", reader, "secret"))
	f.apply("", give("one", group, "more", reader, ""))
}

func TestNoTwoKeysOfAnAccountShareASecret(t *testing.T) {
	f := newFixture(t)
	rotate := func(index uint32, secret string) *clusterpb.Command {
		return &clusterpb.Command{Kind: &clusterpb.Command_SetAccountKey{SetAccountKey: &clusterpb.SetAccountKey{Account: "shop", Index: index, Key: []byte(secret)}}}
	}
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_CreateAccount{CreateAccount: &clusterpb.Account{Name: "shop", Keys: [][]byte{[]byte("a"), []byte("b")}}}})
	t.Log("The release before allows it, and so its replicas would.")
	f.apply("", rotate(1, "a"))
	f.apply("", rotate(1, "b"))

	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_RaiseVersion{RaiseVersion: clusterpb.FourthVersion}})
	f.apply("", give("shop", key, "app", reader, "c"))
	for _, twin := range []*clusterpb.Command{rotate(1, "a"), rotate(0, "c"), give("shop", key, "other", reader, "b"), give("shop", key, "other", reader, "c")} {
		f.apply(errcode.InvalidInput, twin)
	}
	f.apply("", rotate(1, "b"))
	f.apply("", give("one", key, "app", reader, "c"))
}

func TestANewKeyInheritsNoLastUse(t *testing.T) {
	f := newFixture(t)
	use := func(time int64, names ...string) {
		uses := &clusterpb.KeyUses{Account: "shop"}
		for _, name := range names {
			uses.Uses = append(uses.Uses, &clusterpb.KeyUses_Use{Name: name, Time: time})
		}
		f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_NoteUses{NoteUses: &clusterpb.NoteUses{Accounts: []*clusterpb.KeyUses{uses}}}})
	}
	expect := func(want ...int64) {
		t.Helper()
		uses := f.registry.KeyUses("shop")
		must.Equal(t, []int64{uses.Last("1"), uses.Last("2"), uses.Last("app")}, want)
	}
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_CreateAccount{CreateAccount: &clusterpb.Account{Name: "shop", Keys: [][]byte{{1}, {2}}}}})
	f.apply("", give("shop", key, "app", reader, "first"))
	use(50, "1", "2", "app")
	use(40, "app")
	expect(50, 50, 50)

	f.apply("", revoke("shop", key, "app", 0))
	use(60, "app")
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_SetAccountKey{SetAccountKey: &clusterpb.SetAccountKey{Account: "shop", Index: 1, Key: []byte{3}}}})
	expect(50, 0, 0)
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_DeleteAccount{DeleteAccount: "shop"}})
	use(70, "1")
	expect(0, 0, 0)
}

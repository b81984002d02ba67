package auth

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/keytext"
)

// Peer is where a request came from, which a SAS may restrict.
type Peer struct {
	// Addr is the client's address. If it is unknown, no "sip" matches it.
	Addr netip.Addr
	// Secure says that the client used TLS.
	Secure bool
}

// The versions at which the text to sign changed.
const (
	firstSASVersion        = "2012-02-12"
	serviceNameVersion     = "2015-02-21"
	accountSASVersion      = "2015-04-05"
	encryptionScopeVersion = "2020-12-06"
)

var sasFields = strings.Fields("sig sv sp st se si sip spr ss srt ses tn spk srk epk erk")

// sas is the decoded query of a shared access signature.
type sas struct{ url.Values }

func refuse(format string, args ...any) error {
	return errcode.New(errcode.AuthenticationFailed, format, args...)
}

// VerifySAS checks a shared access signature, given as its decoded query, and returns what it allows, which is no more than its key does.
// Parameters that are no part of a SAS are ignored.
func (a *Authenticator) VerifySAS(ctx context.Context, account string, query url.Values, peer Peer) (Grant, error) {
	token := sas{query}
	text, err := token.textToSign(account)
	if err != nil {
		return Grant{}, err
	}
	key, err := a.signer(ctx, account, text, token.Get("sig"), peer)
	if err != nil {
		return Grant{}, err
	}
	grant, err := a.use(key, sasCredentials)
	if err == nil {
		grant.sas, err = a.limitsOf(ctx, account, token, peer)
	}
	if err != nil {
		return Grant{credential: grant.credential}, err
	}
	return grant, nil
}

func (a *Authenticator) limitsOf(ctx context.Context, account string, token sas, peer Peer) (*sasLimits, error) {
	terms, err := a.terms(ctx, account, token)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkTerms(terms), token.checkPeer(peer)); err != nil {
		return nil, err
	}
	return token.limits(terms.GetPermissions())
}

func (s sas) forTable() bool { return s.Get("tn") != "" }

// signedFields lists the lines of the text to sign. "resource" and "account" stand for those names.
func (s sas) signedFields() (string, error) {
	version := s.Get("sv")
	if _, err := time.Parse(time.DateOnly, version); err != nil || version < firstSASVersion {
		return "", refuse("The SAS needs a version (sv) of %s or later, not %.20q.", firstSASVersion, version)
	}
	switch {
	case s.forTable() && version >= accountSASVersion:
		return "sp st se resource si sip spr sv spk srk epk erk", nil
	case s.forTable():
		return "sp st se resource si sv spk srk epk erk", nil
	case s.Get("ss") == "" || s.Get("srt") == "":
		return "", refuse("The SAS needs either a table (tn), or services (ss) and resource types (srt).")
	case version >= encryptionScopeVersion:
		return "account sp ss srt st se sip spr sv ses ", nil
	case version >= accountSASVersion:
		return "account sp ss srt st se sip spr sv ", nil
	}
	return "", refuse("An account SAS needs a version (sv) of %s or later, not %s.", accountSASVersion, version)
}

func (s sas) textToSign(account string) (string, error) {
	signed, err := s.signedFields()
	if err != nil {
		return "", err
	}
	lines := strings.Split(signed, " ")
	for _, name := range sasFields {
		switch value := s.Get(name); {
		case len(s.Values[name]) > 1:
			return "", refuse("The SAS has %s more than once.", name)
		case strings.Contains(value, "\n") || !utf8.ValidString(value):
			// With a line break, one signature could be read as another set of fields.
			return "", refuse("The %s of the SAS holds a line break or invalid UTF-8.", name)
		case value != "" && name != "sig" && name != "tn" && !slices.Contains(lines, name):
			return "", refuse("A SAS of this kind and version does not sign %s, so it cannot have it.", name)
		}
	}
	for i, name := range lines {
		switch name {
		case "":
		case "account":
			lines[i] = account
		case "resource":
			lines[i] = "/" + account + "/" + strings.ToLower(s.Get("tn"))
			if s.Get("sv") >= serviceNameVersion {
				lines[i] = "/table" + lines[i]
			}
		default:
			lines[i] = s.Get(name)
		}
	}
	return strings.Join(lines, "\n"), nil
}

// terms joins the times and permissions of a token with those of the stored policy that it names.
func (a *Authenticator) terms(ctx context.Context, account string, token sas) (*clusterpb.AccessPolicy, error) {
	terms, err := token.ownTerms()
	if err != nil || terms.Id == "" {
		return terms, err
	}
	table, err := a.directory.CachedTable(ctx, account, token.Get("tn"))
	if err != nil && !errcode.Is(err, errcode.TableNotFound) {
		return nil, err
	}
	i := entity.FindPolicy(table.GetPolicies(), terms.Id)
	if i < 0 {
		return nil, refuse("The table %.80q has no access policy named %.80q.", token.Get("tn"), terms.Id)
	}
	return terms, inherit(terms, table.Policies[i])
}

func inherit(terms, stored *clusterpb.AccessPolicy) error {
	var repeated string
	switch {
	case terms.Start != nil && stored.Start != nil:
		repeated = "a start (st)"
	case terms.Expiry != nil && stored.Expiry != nil:
		repeated = "an expiry (se)"
	case terms.GetPermissions() != "" && stored.GetPermissions() != "":
		repeated = "permissions (sp)"
	default:
		terms.Start = cmp.Or(terms.Start, stored.Start)
		terms.Expiry = cmp.Or(terms.Expiry, stored.Expiry)
		terms.Permissions = cmp.Or(terms.Permissions, stored.Permissions)
		return nil
	}
	return errcode.New(errcode.InvalidInput, "Both the SAS and its access policy %q give %s; only one may.", stored.Id, repeated)
}

func (s sas) ownTerms() (terms *clusterpb.AccessPolicy, err error) {
	terms = &clusterpb.AccessPolicy{Id: s.Get("si")}
	if permissions := s.Get("sp"); permissions != "" {
		terms.Permissions = &permissions
	}
	if terms.Start, err = s.time("st"); err != nil {
		return nil, err
	}
	terms.Expiry, err = s.time("se")
	return terms, err
}

func (s sas) time(name string) (*int64, error) {
	text := s.Get(name)
	if text == "" {
		return nil, nil
	}
	ticks, ok := entity.ParseTicks(text)
	if !ok {
		return nil, refuse("The %s of the SAS must be a time such as 2024-05-17T09:30:00Z, not %.40q.", name, text)
	}
	return new(int64(ticks)), nil
}

func checkTerms(terms *clusterpb.AccessPolicy) error {
	now := entity.TicksOf(time.Now())
	switch start, expiry := entity.Ticks(terms.GetStart()), entity.Ticks(terms.GetExpiry()); {
	case terms.Expiry == nil:
		return refuse("The SAS needs an expiry (se), of its own or from an access policy.")
	case terms.GetPermissions() == "":
		return refuse("The SAS needs permissions (sp), of its own or from an access policy.")
	case now < start:
		return refuse("The SAS is not valid until %v; the server's time is %v.", start, now)
	case now >= expiry:
		return refuse("The SAS expired at %v; the server's time is %v.", expiry, now)
	}
	return nil
}

func (s sas) checkPeer(peer Peer) error {
	switch protocols := s.Get("spr"); protocols {
	case "", "https,http", "http,https":
	case "https":
		if !peer.Secure {
			return errcode.New(errcode.AuthorizationProtocolMismatch, "The SAS has spr=https, but the request came without TLS.")
		}
	default:
		return refuse(`The spr of the SAS must be "https" or "https,http", not %.20q.`, protocols)
	}

	allowed := s.Get("sip")
	if allowed == "" {
		return nil
	}
	from, to, isRange := strings.Cut(allowed, "-")
	if !isRange {
		to = from
	}
	first, firstErr := netip.ParseAddr(from)
	last, lastErr := netip.ParseAddr(to)
	if firstErr != nil || lastErr != nil || first.BitLen() != last.BitLen() {
		return refuse("The sip of the SAS must be an IP address, or two joined by a hyphen, not %.100q.", allowed)
	}
	if addr := peer.Addr.Unmap().WithZone(""); addr.Less(first) || last.Less(addr) {
		return errcode.New(errcode.AuthorizationSourceIPMismatch, "The SAS has sip=%s, but the request came from %v.", allowed, addr)
	}
	return nil
}

func (s sas) limits(permissions string) (*sasLimits, error) {
	if s.forTable() {
		positions, err := s.positions()
		return &sasLimits{permissions: permissions, table: s.Get("tn"), positions: positions}, err
	}
	if services := s.Get("ss"); !strings.Contains(services, "t") {
		return nil, errcode.New(errcode.AuthorizationServiceMismatch, `The SAS has ss=%.20q, which lacks "t" for tables.`, services)
	}
	return &sasLimits{permissions: permissions, resourceTypes: s.Get("srt")}, nil
}

// positions returns the token's key range, or nil if it has none.
// An empty bound is signed just as an absent one is, so it must mean the same.
func (s sas) positions() (*keys.Span, error) {
	startPartition, startRow, endPartition, endRow := s.Get("spk"), s.Get("srk"), s.Get("epk"), s.Get("erk")
	switch {
	case startPartition == "" && startRow != "" || endPartition == "" && endRow != "":
		return nil, refuse("A RowKey bound of a SAS (srk, erk) needs its PartitionKey bound (spk, epk).")
	case startPartition == "" && endPartition == "":
		return nil, nil
	}
	span := keys.AllPositions()
	span.Start = keys.Position(startPartition, startRow)
	if endRow != "" {
		span.End = keys.After(keys.Position(endPartition, endRow))
	} else if endPartition != "" {
		span.End = keys.After(keytext.Partition(endPartition))
	}
	return &span, nil
}

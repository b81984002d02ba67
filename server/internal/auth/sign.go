package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
)

// signedVersion is the one that Azure's table SDKs sign with.
const signedVersion = "2019-02-02"

// SASRequest describes a shared access signature to make. What is left at zero is left out.
type SASRequest struct {
	// Table is empty for an account SAS, which needs ResourceTypes.
	Table, ResourceTypes string
	Permissions, Policy  string
	Start, Expiry        time.Time
	IP                   string
	HTTPSOnly            bool

	StartPartitionKey, StartRowKey, EndPartitionKey, EndRowKey string
}

// Sign returns the SAS as a query. It refuses one that could never be used.
func (r SASRequest) Sign(account string, key []byte) (url.Values, error) {
	token, err := r.unsigned()
	if err != nil {
		return nil, err
	}
	text, err := token.textToSign(account)
	if err == nil {
		err = token.checkUsable()
	}
	if err != nil {
		return nil, errors.New(errcode.From(err).Message)
	}
	token.Set("sig", tablepb.Sign(key, text))
	return token.Values, nil
}

func (r SASRequest) unsigned() (token sas, err error) {
	fields := map[string]string{
		"sv": signedVersion, "tn": r.Table, "si": r.Policy, "sip": r.IP, "st": sasTime(r.Start), "se": sasTime(r.Expiry),
		"spk": r.StartPartitionKey, "srk": r.StartRowKey, "epk": r.EndPartitionKey, "erk": r.EndRowKey,
	}
	if r.HTTPSOnly {
		fields["spr"] = "https"
	}
	permissions := "raud"
	if r.Table == "" {
		permissions, fields["ss"] = "rwdlacu", "t"
		if fields["srt"], err = inOrder("resource types", r.ResourceTypes, "sco"); err != nil {
			return token, err
		}
	} else if err := entity.CheckTableName(r.Table); err != nil {
		return token, errors.New(errcode.From(err).Message)
	}
	if fields["sp"], err = inOrder("permissions", r.Permissions, permissions); err != nil {
		return token, err
	}
	if !r.Expiry.IsZero() && (!r.Expiry.After(time.Now()) || !r.Expiry.After(r.Start)) {
		return token, fmt.Errorf("the expiry, %s, must be after the start and in the future", sasTime(r.Expiry))
	}
	token.Values = url.Values{}
	for name, value := range fields {
		if value != "" {
			token.Set(name, value)
		}
	}
	return token, nil
}

// checkUsable tries the token's own limits on the caller that they favor most.
func (s sas) checkUsable() error {
	from, _, _ := strings.Cut(s.Get("sip"), "-")
	addr, _ := netip.ParseAddr(from) // checkPeer explains a bad one.
	if err := s.checkPeer(Peer{Addr: addr, Secure: true}); errcode.Is(err, errcode.AuthorizationSourceIPMismatch) {
		return refuse("The address range of the SAS ends before it starts.")
	} else if err != nil {
		return err
	}
	positions, err := s.positions()
	if positions != nil && positions.Empty() {
		return refuse("The key range of the SAS ends before it starts.")
	}
	return err
}

func sasTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// inOrder sorts letters as Azure wants them.
func inOrder(what, given, allowed string) (string, error) {
	if strings.Trim(given, allowed) != "" {
		return "", fmt.Errorf("the %s must be letters from %q, not %q", what, allowed, given)
	}
	return strings.Map(func(letter rune) rune {
		if strings.ContainsRune(given, letter) {
			return letter
		}
		return -1
	}, allowed), nil
}

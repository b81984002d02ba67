package console

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

const (
	// A list waits this long for the catalog, which is time enough for an election.
	listTimeout = 5 * time.Second
	// A key with as many tables as it may have fits.
	maxAdminBytes = 16 << 10
	// aborted is for the failures that the admin service tells apart only in words.
	aborted errcode.Code = "Aborted"
)

// syncForList fails soon, so that the page can say why it has no list.
func (c *console) syncForList(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if err := c.Router.Sync(ctx); err != nil {
		return errcode.New(errcode.ServerBusy, "Unknown without a quorum. %s", errcode.From(err).Message)
	}
	return nil
}

// adminRequest is a call that needs a role in the cluster beyond a monitor's, from someone who has it.
type adminRequest struct {
	*exchange
	grant auth.Grant
}

// forAdmin does for the admin service what the cluster port's gate does.
func forAdmin[Args any](c *console, action auth.Action, serve func(context.Context, *adminRequest, Args) (any, error)) http.Handler {
	return c.call(func(x *exchange) (any, error) {
		if _, err := c.allowInCluster(x, action); err != nil {
			return nil, err
		}
		var args Args
		if err := x.decode(&args, maxAdminBytes); err != nil {
			return nil, err
		}
		// The credential may have been revoked while this node was cut off, or while the client held its body back.
		if err := c.syncForList(x.Context()); err != nil && action == auth.ManageAccounts {
			return nil, errcode.New(errcode.ServerBusy, "The cluster has no quorum, so nothing was changed.")
		} else if err != nil {
			return nil, err
		}
		grant, err := c.allowInCluster(x, action)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(x.Context(), router.MaxTimeout)
		defer cancel()
		actor := &audit.Actor{Credential: grant.Credential(), Address: c.addressOf(x)}
		result, err := serve(audit.WithActor(ctx, actor), &adminRequest{x, grant}, args)
		return result, fromStatus(err)
	})
}

func (c *console) allowInCluster(x *exchange, action auth.Action) (auth.Grant, error) {
	v, err := c.viewerOf(x, "")
	if err == nil {
		err = v.grant.Allow(action, auth.Target{})
	}
	if err != nil {
		return auth.Grant{}, c.refuse(x, v, err)
	}
	return v.grant, nil
}

var statusCodes = map[codes.Code]errcode.Code{codes.InvalidArgument: errcode.InvalidInput, codes.NotFound: errcode.ResourceNotFound}

// fromStatus makes a sentence of the admin service's error, which is worded for the command line.
func fromStatus(err error) error {
	failure, is := status.FromError(err)
	if err == nil || !is || failure.Message() == "" {
		return err
	}
	message := strings.TrimSuffix(failure.Message(), ".")
	return errcode.New(cmp.Or(statusCodes[failure.Code()], aborted), "%s%s.", strings.ToUpper(message[:1]), message[1:])
}

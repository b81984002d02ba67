package rest

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/settings"
)

// statuses lists the codes whose status is not 400.
var statuses = map[errcode.Code]int{
	errcode.AuthenticationFailed:              http.StatusForbidden,
	errcode.AuthorizationFailure:              http.StatusForbidden,
	errcode.AuthorizationPermissionMismatch:   http.StatusForbidden,
	errcode.AuthorizationProtocolMismatch:     http.StatusForbidden,
	errcode.AuthorizationResourceTypeMismatch: http.StatusForbidden,
	errcode.AuthorizationServiceMismatch:      http.StatusForbidden,
	errcode.AuthorizationSourceIPMismatch:     http.StatusForbidden,
	errcode.CorsPreflightFailure:              http.StatusForbidden,
	errcode.InsufficientAccountPermissions:    http.StatusForbidden,
	errcode.ResourceNotFound:                  http.StatusNotFound,
	errcode.TableNotFound:                     http.StatusNotFound,
	errcode.HistoryNotEnabled:                 http.StatusConflict,
	errcode.MomentNotKept:                     http.StatusGone,
	errcode.TableProtected:                    http.StatusForbidden,
	errcode.UnsupportedHTTPVerb:               http.StatusMethodNotAllowed,
	errcode.EntityAlreadyExists:               http.StatusConflict,
	errcode.TableAlreadyExists:                http.StatusConflict,
	errcode.TableBeingDeleted:                 http.StatusConflict,
	errcode.ConditionNotMet:                   http.StatusPreconditionFailed,
	errcode.UpdateConditionNotSatisfied:       http.StatusPreconditionFailed,
	errcode.RequestBodyTooLarge:               http.StatusRequestEntityTooLarge,
	errcode.AtomFormatNotSupported:            http.StatusUnsupportedMediaType,
	errcode.JSONFormatNotSupported:            http.StatusUnsupportedMediaType,
	errcode.InternalError:                     http.StatusInternalServerError,
	errcode.OperationTimedOut:                 http.StatusInternalServerError,
	errcode.NotImplemented:                    http.StatusNotImplemented,
	errcode.ServerBusy:                        http.StatusServiceUnavailable,
}

// familiarOpenings holds the sentences of Azure's that SDKs and applications search messages for.
var familiarOpenings = map[errcode.Code]string{
	errcode.AuthenticationFailed: "Server failed to authenticate the request.",
	errcode.PropertiesNeedValue:  "The values are not specified for all properties in the entity.",
	errcode.ResourceNotFound:     "The specified resource does not exist.",
	errcode.TableNotFound:        "The table specified does not exist.",
}

func statusOf(code errcode.Code) int { return cmp.Or(statuses[code], http.StatusBadRequest) }

// failure returns the answer for an error, with prefix at the start of its message.
func (c *call) failure(prefix string, err *errcode.Error) response {
	// A batch that fails has the status 202, but counts as its first failure.
	c.seen.Failure = cmp.Or(c.seen.Failure, err)
	message := err.Message
	if opening := familiarOpenings[err.Code]; !strings.HasPrefix(message, opening) {
		message = opening + " " + message
	}
	message = prefix + message + "\nRequestId:" + c.id + "\nTime:" + entity.TicksOf(time.Now()).String()
	var answer response
	if c.speaksXML {
		answer = content(statusOf(err.Code), settings.ContentType, settings.Error(err.Code, message))
	} else {
		answer = content(statusOf(err.Code), odata.MinimalMetadata.ContentType(), odata.Error(err.Code, message))
	}
	answer.Add("x-ms-error-code", string(err.Code))
	if c.challenged {
		answer.Status = http.StatusUnauthorized
		answer.Add("WWW-Authenticate", c.authenticator.Challenge())
	}
	return answer
}

package errcode

// The ways in which a shared access signature can be genuine and yet not allow a request.
const (
	AuthorizationFailure              Code = "AuthorizationFailure"
	AuthorizationPermissionMismatch   Code = "AuthorizationPermissionMismatch"
	AuthorizationProtocolMismatch     Code = "AuthorizationProtocolMismatch"
	AuthorizationResourceTypeMismatch Code = "AuthorizationResourceTypeMismatch"
	AuthorizationServiceMismatch      Code = "AuthorizationServiceMismatch"
	AuthorizationSourceIPMismatch     Code = "AuthorizationSourceIPMismatch"
)

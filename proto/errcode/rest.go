package errcode

// The codes that only the REST front end gives.
const (
	AtomFormatNotSupported      Code = "AtomFormatNotSupported"
	CorsPreflightFailure        Code = "CorsPreflightFailure"
	InvalidHeaderValue          Code = "InvalidHeaderValue"
	InvalidQueryParameterValue  Code = "InvalidQueryParameterValue"
	InvalidURI                  Code = "InvalidUri"
	InvalidXMLDocument          Code = "InvalidXmlDocument"
	JSONFormatNotSupported      Code = "JsonFormatNotSupported"
	MissingRequiredHeader       Code = "MissingRequiredHeader"
	NoAuthenticationInformation Code = "NoAuthenticationInformation"
	NotImplemented              Code = "NotImplemented"
	PropertiesNeedValue         Code = "PropertiesNeedValue"
	RequestBodyTooLarge         Code = "RequestBodyTooLarge"
	UnsupportedHTTPVerb         Code = "UnsupportedHttpVerb"
	XMethodIncorrectCount       Code = "XMethodIncorrectCount"
	XMethodIncorrectValue       Code = "XMethodIncorrectValue"
	XMethodNotUsingPost         Code = "XMethodNotUsingPost"
)

"""`scorestream serve`: an application comes as a request, and its decision as the response."""

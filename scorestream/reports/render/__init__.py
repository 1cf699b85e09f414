"""Reports as documents, and their rendering as HTML with SVG charts."""

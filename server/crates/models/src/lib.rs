//! Language models behind one trait: three wire formats, the editor's own, and cassettes.
//!
//! Whatever the model, a reply's calls have ids that are unique in the conversation, and no call of a cut-off or
//! refused reply can run.

mod calls;
mod cassette;
mod constrained;
mod editor;
mod endpoint;
mod fault;
mod http;
mod model;
mod offers;
mod open;
mod probe;
mod remote;
mod text_calls;
mod wire;

pub use self::cassette::Recording;
pub use self::http::client_builder;
pub use self::model::{
    Call, Message, Model, ModelError, Notice, Reply, Request, Stop, ToolResult, ToolSpec, reply_share,
};
pub use self::offers::provider_offers;
pub use self::open::open_model;
pub use self::probe::{LocalServer, local_servers};
